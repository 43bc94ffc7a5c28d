//! The workspace's folders, and Cargo.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::Value;

use crate::process::CommandExt;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// Cargo, to be run in the workspace's root.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// What `cargo metadata` says of the workspace's own packages.
pub(crate) fn metadata() -> Result<Value> {
    Ok(serde_json::from_str(&cargo().args(["metadata", "--format-version=1", "--no-deps"]).read()?)?)
}

pub(crate) fn target_folder() -> Result<PathBuf> {
    Ok(metadata()?["target_directory"].as_str().context("Cargo names no target folder")?.into())
}

/// The emptied folder `target/xtask/NAME`. What a task leaves there stays until its next run.
pub(crate) fn scratch(name: &str) -> Result<PathBuf> {
    let folder = target_folder()?.join("xtask").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Builds the `tensor-loader` command in release mode and returns its path.
pub(crate) fn release_command() -> Result<PathBuf> {
    cargo().args(["build", "--release", "--package", "tensor-loader-cli"]).run()?;
    Ok(target_folder()?.join("release").join(format!("tensor-loader{}", env::consts::EXE_SUFFIX)))
}
