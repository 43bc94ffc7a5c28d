//! Checks that a program written against the released libraries still builds.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::CommandExt;
use crate::workspace;

/// The libraries of the last release, each with the features to compare.
const RELEASED: &[(&str, &str)] = &[
    ("ct2-format", "--all-features"),
    ("npy-format", "--all-features"),
    ("pickle-vm", "--all-features"),
    ("tensor-loader", "--all-features"),
    // Its features add nothing public, and take minutes to compile.
    ("tensor-loader-candle", "--default-features"),
    ("zipview", "--all-features"),
];
/// It reads rustdoc's JSON, whose format changes with the toolchain.
const CHECKER: &str = "cargo-semver-checks@0.51.0";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Check only these libraries.
    #[arg(value_parser = RELEASED.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    packages: Vec<String>,
    /// Warn and succeed if the released commit cannot be had, as in a copy of the files without their history.
    #[arg(long)]
    allow_no_history: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let metadata = workspace::metadata()?;
    let commit = metadata["metadata"]["released-commit"].as_str().context("Cargo.toml names no release")?;
    if !provide_commit(commit) {
        let cause = format!("the released commit {commit} is neither here nor at `origin`");
        ensure!(options.allow_no_history, cause);
        eprintln!("warning: compatibility is NOT checked: {cause}");
        return Ok(());
    }
    let tools = workspace::target_folder()?.join("tools");
    // Optimizing it would take longer than all the runs that it speeds up. Its own debug profile
    // optimizes its dependencies.
    workspace::cargo()
        .args(["install", "--locked", "--debug", "--config", "profile.dev.debug=false"])
        .args(["--config", r#"profile.dev.package."*".opt-level=0"#, CHECKER, "--root"])
        .arg(&tools)
        .run()?;
    let checker = tools.join(format!("bin/cargo-semver-checks{}", env::consts::EXE_SUFFIX));
    for (package, features) in RELEASED {
        if options.packages.is_empty() || options.packages.iter().any(|chosen| chosen == package) {
            Command::new(&checker)
                .current_dir(workspace::root())
                .args(["semver-checks", "--package", package, features, "--baseline-rev", commit])
                // Without this, raising the version would excuse any break.
                .args(["--release-type", "minor"])
                .run()?;
        }
    }
    Ok(())
}

/// Fetches `commit` if the clone is too shallow to have it. Returns whether it is here now.
fn provide_commit(commit: &str) -> bool {
    let git =
        |arguments: &[&str]| Command::new("git").current_dir(workspace::root()).args(arguments).run().is_ok();
    git(&["cat-file", "-e", commit]) || git(&["fetch", "--quiet", "origin", commit])
}
