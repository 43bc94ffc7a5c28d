//! Compares the sentence embeddings of the candle example with PyTorch's.

use std::env;

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

pub(crate) fn run() -> Result<()> {
    // Unoptimized: three sentences take seconds, and optimizing candle takes many minutes.
    let example = ["--package", "tensor-loader-candle", "--features", "embed-example", "--example", "embed"];
    workspace::cargo().arg("build").args(example).run()?;
    let example =
        workspace::target_folder()?.join(format!("debug/examples/embed{}", env::consts::EXE_SUFFIX));
    let scratch = workspace::scratch("candle")?;
    Environment::Newest.script("candle_embeddings")?.args([&example, &scratch]).run()?;
    // Three copies of the model, of interest only after a failure.
    Ok(fs::remove_dir_all(scratch)?)
}
