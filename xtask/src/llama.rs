//! Holds the command to llama.cpp and its converter, on a small model of each family and one from Hugging Face.

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these parts.
    #[arg(value_parser = ["families", "vocabularies", "published", "rewriting"])]
    parts: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (command, scratch) = (workspace::release_command()?, workspace::scratch("llama")?);
    Environment::Newest.script("llama")?.args([&command, &scratch]).args(&options.parts).run()?;
    // Over a gigabyte, and of interest only after a failure.
    Ok(fs::remove_dir_all(scratch)?)
}
