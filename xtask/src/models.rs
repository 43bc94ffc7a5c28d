//! Compares the command with PyTorch and CTranslate2 on models from Hugging Face.

use anyhow::Result;
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

pub(crate) fn run() -> Result<()> {
    let command = workspace::release_command()?;
    for script in ["real_models", "real_adapter", "whisper_ct2"] {
        let scratch = workspace::scratch("models")?;
        Environment::Newest.script(script)?.args([&command, &scratch]).run()?;
        // Over a gigabyte, and of interest only after a failure.
        fs::remove_dir_all(scratch)?;
    }
    Ok(())
}
