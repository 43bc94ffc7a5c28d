//! Builds the Python wheel and runs its tests. The work is in `xtask/python/python_package.py`.

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Arguments for pytest. `--downloads` adds the tests on real models.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    Environment::Wheel
        .script("python_package")?
        .arg(workspace::scratch("wheel")?)
        .args(&options.arguments)
        .run()
}

pub(crate) fn fill_real_models() -> Result<()> {
    Environment::Vision.script("real_filling")?.arg("--build").arg(workspace::scratch("filling")?).run()
}
