//! Holds the files that another platform's command writes to those of ours, for each job that computes with vectors.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fs_err as fs;
use walkdir::WalkDir;

use crate::process::CommandExt;
use crate::workspace;

/// Of the fixture `quantizing/llama`, into a folder.
const SCHEMES: &[&str] = &["fp8", "fp8-block", "int8", "int4", "nvfp4", "mxfp4"];

pub(super) fn compare(foreign: impl Fn() -> Command) -> Result<()> {
    Ok(())
}
