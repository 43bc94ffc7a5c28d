//! Checks that a program written against the released libraries still builds.

use std::env;

use anyhow::Result;

use crate::process::CommandExt;
use crate::workspace;

/// The last release. The clone must reach back to it.
const RELEASED_COMMIT: &str = "994edb077927e837910daa9deaf33fd7c8771376";
/// The libraries of that release.
const RELEASED: &[&str] =
    &["ct2-format", "npy-format", "pickle-vm", "tensor-loader", "tensor-loader-candle", "zipview"];
/// It reads rustdoc's JSON, whose format changes with the toolchain.
const CHECKER: &str = "cargo-semver-checks@0.51.0";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Check only these libraries.
    #[arg(value_parser = RELEASED.to_vec(), default_values = RELEASED, hide_default_value = true)]
    packages: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let tools = workspace::target_folder()?.join("tools");
    // Optimizing it would take longer than all the runs that it speeds up.
    workspace::cargo()
        .args(["install", "--locked", "--debug", "--config", "profile.dev.debug=false", CHECKER, "--root"])
        .arg(&tools)
        .run()?;
    let checker = tools.join(format!("bin/cargo-semver-checks{}", env::consts::EXE_SUFFIX));
    std::process::Command::new(checker)
        .current_dir(workspace::root())
        .args(["semver-checks", "--all-features", "--baseline-rev", RELEASED_COMMIT])
        // Without this, raising the version would excuse any break.
        .args(["--release-type", "minor"])
        .args(options.packages.iter().flat_map(|package| ["--package", package]))
        .run()
}
