//! Holds the examples of the candle and burn crates to PyTorch, on downloaded models.

use std::env;

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

pub(crate) fn candle() -> Result<()> {
    let package = ["--package", "tensor-loader-candle", "--features", "embed-example"];
    check(&package, "embed", "runtimes.embeddings")?;
    check(&package, "next_token", "runtimes.next_token")
}

pub(crate) fn burn() -> Result<()> {
    check(&["--package", "tensor-loader-burn"], "burn_embed", "runtimes.embeddings")
}

fn check(package: &[&str], example: &str, script: &str) -> Result<()> {
    // Unoptimized: a few sentences take a minute, and optimizing a runtime takes many.
    workspace::cargo().arg("build").args(package).args(["--example", example]).run()?;
    let program =
        workspace::target_folder()?.join(format!("debug/examples/{example}{}", env::consts::EXE_SUFFIX));
    let scratch = workspace::scratch(example)?;
    Environment::Newest.script(script)?.args([&program, &scratch]).run()?;
    // Copies of the model, of interest only after a failure.
    Ok(fs::remove_dir_all(scratch)?)
}
