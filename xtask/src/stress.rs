//! Holds the command to its bounds on files that explode, grow or fail.

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::{python, workspace};

const PARTS: [&str; 4] = ["explosions", "growth", "large", "faults"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The parts to run.
    #[arg(default_values = PARTS, value_parser = PARTS)]
    parts: Vec<String>,
    /// Run only the cases whose name contains this.
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let scratch = workspace::scratch("stress")?;
    python::standard_script("stress")
        .args([&workspace::release_command()?, &scratch])
        .arg(&options.only)
        .args(&options.parts)
        .run()?;
    // Of interest only after a failure.
    Ok(fs::remove_dir_all(scratch)?)
}
