//! Reads what the command and `npy-format` write with Python's own libraries.

use std::path::PathBuf;

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Folders of cases, each with a `NAME.expect.json` beside it.
    #[arg(default_values_os_t = [workspace::root().join("fixtures")])]
    folders: Vec<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    Environment::Newest
        .script("readback")?
        .args([workspace::release_command()?, workspace::scratch("readback")?])
        .args(&options.folders)
        .run()?;

    let samples = workspace::scratch("numpy-samples")?;
    let write_samples = ["run", "--package", "npy-format", "--example", "write_samples", "--"];
    workspace::cargo().args(write_samples).arg(&samples).run()?;
    Environment::Newest.script("readback_numpy")?.arg(samples).run()
}
