//! Holds the command to llama.cpp, on a model from Hugging Face that llama.cpp converts and quantizes.

use std::path::PathBuf;

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// `convert_hf_to_gguf.py` in a checkout of llama.cpp. The package from conda-forge lacks it.
    converter: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (command, scratch) = (workspace::release_command()?, workspace::scratch("llama")?);
    Environment::Newest.script("llama_model")?.args([&command, &scratch, &options.converter]).run()?;
    // Over a gigabyte, and of interest only after a failure.
    Ok(fs::remove_dir_all(scratch)?)
}
