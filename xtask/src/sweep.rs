//! Holds the command and the Python package to transformers and PEFT, on a small model of each architecture.

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A regular expression for the model types.
    #[arg(long, default_value = "")]
    only: String,
    /// Run only this job, such as `load_into` or `all-linear` (repeatable).
    #[arg(long)]
    job: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let package = workspace::scratch("sweep-package")?;
    Environment::Wheel.script("sweep.package")?.arg(&package).run()?;
    Environment::Newest
        .script("sweep")?
        .args([workspace::target_folder()?.join("xtask/sweep"), workspace::release_command()?])
        .arg("--package")
        .arg(package)
        .args(["--only", &options.only])
        .args(options.job.iter().flat_map(|job| ["--job", job]))
        .run()
}
