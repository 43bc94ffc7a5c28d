//! Tests other platforms from Linux on x86-64: under an emulator where there is one, and else as far as compiling goes.

mod arm;
mod same_bytes;
mod toolchain;
mod wasm;
mod windows;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::toolchain::Toolchain;

const MACOS: &str = "aarch64-apple-darwin";

/// The crates below the facade, and the facade.
const LIBRARIES: &[&str] = &[
    "ct2-format",
    "gguf-format",
    "hdf5-format",
    "model-layouts",
    "npy-format",
    "onnx-format",
    "orbax-format",
    "pickle-vm",
    "protoview",
    "tensor-loader",
    "tensorflow-format",
    "zipview",
];
const COMMAND: &str = "tensor-loader-cli";
const C: &str = "tensor-loader-c";
const REMOTE: &str = "tensor-loader-remote";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Platform {
    Wasm,
    Arm,
    Windows,
    Macos,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these.
    platforms: Vec<Platform>,
    /// Only what `.ci/run` has time for: all of wasm32, the unit tests on Arm, and clippy for Windows.
    #[arg(long)]
    quick: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "this task needs Linux on x86-64");
    let toolchain = Toolchain::install()?;
    let is_chosen =
        |platform: &&Platform| options.platforms.is_empty() || options.platforms.contains(platform);
    for platform in Platform::value_variants().iter().filter(is_chosen) {
        let start = Instant::now();
        match (platform, options.quick) {
            (Platform::Wasm, _) => wasm::test(&toolchain)?,
            (Platform::Arm, true) => arm::test_kernels(&toolchain)?,
            (Platform::Arm, false) => arm::test(&toolchain)?,
            (Platform::Windows, true) => toolchain.lint(windows::TARGET)?,
            (Platform::Windows, false) => {
                toolchain.lint(windows::TARGET).and_then(|()| windows::test(&toolchain))?
            }
            (Platform::Macos, true) => continue,
            (Platform::Macos, false) => toolchain.lint(MACOS)?,
        }
        eprintln!("{platform:?} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}

/// Cargo's arguments for the libraries with every format, and for `more` packages.
fn packages(more: &[&str]) -> Vec<String> {
    let names = LIBRARIES.iter().chain(more).map(|name| format!("--package={name}"));
    let features = "--features=tensor-loader/default,tensor-loader/codecs,tensor-loader/hdf5,tensor-loader/onnx,\
                    tensor-loader/orbax,tensor-loader/tensorflow,gguf-format/default,npy-format/default,zipview/default";
    names.chain([features.to_owned()]).collect()
}
