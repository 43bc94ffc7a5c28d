//! Checks that a program written against the released libraries still builds, but for what the changelog names.

mod breaks;

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::process::CommandExt;
use crate::workspace;

/// The libraries of the last release, each with the features to compare.
const RELEASED: &[(&str, &str)] = &[
    ("ct2-format", "--all-features"),
    ("gguf-format", "--all-features"),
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
    let mut report = String::new();
    for (package, features) in RELEASED {
        if options.packages.is_empty() || options.packages.iter().any(|chosen| chosen == package) {
            report += &check(&checker, package, features, commit)?;
        }
    }

    let found = breaks::found(&report);
    let admitted = breaks::admitted(&fs::read_to_string(workspace::root().join("CHANGELOG.md"))?);
    let hidden: Vec<_> =
        found.iter().filter(|line| !admitted.iter().any(|item| breaks::is_about(line, item))).collect();
    ensure!(hidden.is_empty(), "{report}\nCHANGELOG.md does not name these breaks: {hidden:#?}");
    let stale: Vec<_> =
        admitted.iter().filter(|item| !found.iter().any(|line| breaks::is_about(line, item))).collect();
    ensure!(
        stale.is_empty() || !options.packages.is_empty(),
        "CHANGELOG.md names what did not break: {stale:?}"
    );
    eprintln!("{} breaks, all named in CHANGELOG.md", found.len());
    Ok(())
}

/// Gives the checker's report, which is empty if nothing broke.
fn check(checker: &Path, package: &str, features: &str, commit: &str) -> Result<String> {
    let output = Command::new(checker)
        .current_dir(workspace::root())
        .args(["semver-checks", "--color", "never", "--package", package, features, "--baseline-rev", commit])
        // Without this, raising the version would excuse any break.
        .args(["--release-type", "minor"])
        .stderr(Stdio::inherit())
        .output()?;
    if output.status.success() {
        return Ok(String::new());
    }
    let report = String::from_utf8(output.stdout)?;
    ensure!(
        !breaks::found(&report).is_empty(),
        "{package} could not be checked: {}\n{report}",
        output.status
    );
    Ok(report)
}

/// Fetches `commit` if the clone is too shallow to have it. Returns whether it is here now.
fn provide_commit(commit: &str) -> bool {
    let git =
        |arguments: &[&str]| Command::new("git").current_dir(workspace::root()).args(arguments).run().is_ok();
    git(&["cat-file", "-e", commit]) || git(&["fetch", "--quiet", "origin", commit])
}
