//! Linux on aarch64, under qemu.

use std::process::Command;

use anyhow::Result;

use super::packages::{C, COMMAND, packages};
use super::same_bytes;
use super::toolchain::{OPTIMIZED, Toolchain, launcher, require};
use crate::process::CommandExt;

pub(super) const TARGET: &str = "aarch64-unknown-linux-gnu";
/// The processor of Graviton2. The default one has pointer authentication, which is slow to emulate.
const RUNNER: &str = "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";

fn cargo(toolchain: &Toolchain, action: &str) -> Result<Command> {
    require(&[
        ("qemu-user", "qemu-aarch64"),
        ("gcc-aarch64-linux-gnu", LINKER),
        ("libc6-dev-arm64-cross", "/usr/aarch64-linux-gnu/lib/libc.so"),
    ])?;
    let mut cargo = toolchain.cargo(action, TARGET, &[("LINKER", LINKER), ("RUNNER", RUNNER)])?;
    cargo.envs(OPTIMIZED);
    Ok(cargo)
}

/// The unit tests, among which are those that hold each vector path to its plain twin.
pub(super) fn test_kernels(toolchain: &Toolchain) -> Result<()> {
    cargo(toolchain, "test")?.args(packages(&[])).arg("--lib").run()
}

pub(super) fn test(toolchain: &Toolchain) -> Result<()> {
    // With the same packages both times, the tests' dependencies are built once.
    let all = packages(&[COMMAND, C]);
    cargo(toolchain, "build")?.args(&all).args(["--lib", "--bins", "--tests"]).run()?;
    let command = launcher(RUNNER, &toolchain.built(TARGET, "tensor-loader"))?;
    cargo(toolchain, "test")?
        .args(&all)
        .args(["--tests", "--no-fail-fast"])
        .env("TENSOR_LOADER_COMMAND", &command)
        .run()?;
    same_bytes::compare(|| Command::new(&command))
}
