//! Tasks for maintainers: `cargo xtask --help`.

mod compare;
mod differential;
mod fixtures;
mod fuzz;
mod install_c;
mod layers;
mod layouts;
mod llama;
mod models;
mod platforms;
mod process;
mod python;
mod quantizing;
mod readback;
mod runtimes;
mod semver;
mod stress;
mod sweep;
mod wheel;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// Tasks for maintainers. Those that need Python set up their own environments under `target/python`.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare the burn example with PyTorch, on a downloaded model.
    Burn,
    /// Compare the candle examples with PyTorch, on downloaded models.
    Candle,
    /// Time us beside the other readers, and rewrite the figures in the documents.
    Compare(compare::Options),
    /// Compare the command and `torch_load` with PyTorch on seeded random checkpoints.
    Differential(differential::Options),
    /// Fill downloaded models on the meta device from Python, and compare them with `from_pretrained`.
    Filling,
    /// Regenerate `fixtures/` with the real producers.
    Fixtures(fixtures::Options),
    /// Fuzz the parsers and the facade. Needs nightly Rust and cargo-fuzz.
    Fuzz(fuzz::Options),
    /// Install the C library: its header, both libraries, a pkg-config file and a CMake package.
    InstallC(install_c::Options),
    /// Check that no modules use each other, and that the facade keeps to its layers.
    Layers,
    /// Regenerate the table of `model-layouts` by observing transformers.
    Layouts(layouts::Options),
    /// Hold GGUF models to llama.cpp and its converter, there and back. Needs micromamba.
    Llama(llama::Options),
    /// Compare the command with PyTorch and CTranslate2 on downloaded models.
    Models,
    /// Compare the command with `onnx` on downloaded models, and their dequantized weights with the float ones.
    Onnx,
    /// Test on wasm32, Arm and Windows, and check macOS. Needs micromamba, and Debian or a relative on x86-64.
    Platforms(platforms::Options),
    /// Compare what we quantize with llm-compressor, transformers and llama.cpp.
    Quantizing(quantizing::Options),
    /// Read what we write with safetensors, PyTorch and NumPy.
    Readback(readback::Options),
    /// Check that the libraries break no program written against the last release.
    Semver(semver::Options),
    /// Hold the command to its bounds on files that explode, grow or fail. Needs Linux.
    Stress(stress::Options),
    /// Compare us with transformers and PEFT on a small model of each architecture.
    Sweep(sweep::Options),
    /// Have vLLM fill a model through the wheel's plugin, on the CPU. Needs Linux.
    Vllm,
    /// Build the Python wheel, install it and run its tests.
    Wheel(wheel::Options),
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Burn => runtimes::burn(),
        Task::Candle => runtimes::candle(),
        Task::Compare(options) => compare::run(&options),
        Task::Differential(options) => differential::run(&options),
        Task::Filling => wheel::fill_real_models(),
        Task::Fixtures(options) => fixtures::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::InstallC(options) => install_c::run(&options),
        Task::Layers => layers::run(),
        Task::Layouts(options) => layouts::run(&options),
        Task::Llama(options) => llama::run(&options),
        Task::Models => models::run(),
        Task::Onnx => models::onnx(),
        Task::Platforms(options) => platforms::run(&options),
        Task::Quantizing(options) => quantizing::run(&options),
        Task::Readback(options) => readback::run(&options),
        Task::Semver(options) => semver::run(&options),
        Task::Stress(options) => stress::run(&options),
        Task::Sweep(options) => sweep::run(&options),
        Task::Vllm => wheel::fill_vllm(),
        Task::Wheel(options) => wheel::run(&options),
    }
}
