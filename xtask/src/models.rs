//! Compares the command with PyTorch and CTranslate2 on models from Hugging Face, and with `onnx`.

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

pub(crate) fn run() -> Result<()> {
    compare(Environment::Newest, &["real_models", "real_adapter", "whisper_ct2"])
}

pub(crate) fn onnx() -> Result<()> {
    compare(Environment::Frameworks, &["real_onnx"])
}

fn compare(environment: Environment, scripts: &[&str]) -> Result<()> {
    let command = workspace::release_command()?;
    for script in scripts {
        let scratch = workspace::scratch("models")?;
        environment.script(script)?.args([&command, &scratch]).run()?;
        // Over a gigabyte, and of interest only after a failure.
        fs::remove_dir_all(scratch)?;
    }
    Ok(())
}
