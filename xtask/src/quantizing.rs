//! Holds what we quantize to llm-compressor, transformers and llama.cpp.

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these parts. `mixtures` needs micromamba, and `published` downloads a model.
    #[arg(value_parser = ["folders", "published", "mixtures"])]
    parts: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (command, scratch) = (workspace::release_command()?, workspace::scratch("quantizing")?);
    Environment::Compressor.script("quantizing")?.args([&command, &scratch]).args(&options.parts).run()?;
    Ok(fs::remove_dir_all(scratch)?)
}
