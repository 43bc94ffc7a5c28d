//! Tests other platforms from Linux on x86-64: under an emulator where there is one, and else as far as compiling goes.

mod arm;
mod packages;
mod same_bytes;
mod toolchain;
mod wasm;
mod windows;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::toolchain::Toolchain;

const MACOS: &str = "aarch64-apple-darwin";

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
    let toolchain = Toolchain::install(&[arm::TARGET, wasm::BROWSER, windows::TARGET, MACOS])?;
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
