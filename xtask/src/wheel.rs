//! Builds the Python wheel and runs its tests. The work is in `xtask/python/python_package.py`.

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Build what users get: the sdist, and from that an optimized wheel, which on Linux is manylinux2014.
    #[arg(long)]
    release: bool,
    /// Arguments for pytest. `--downloads` adds the tests on real models.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let environment = if options.release { Environment::Zig } else { Environment::Wheel };
    environment
        .script("python_package")?
        .arg(workspace::scratch("wheel")?)
        .args(options.release.then_some("--release"))
        .args(&options.arguments)
        .run()
}

pub(crate) fn fill_vllm() -> Result<()> {
    Environment::Vllm.script("real_vllm")?.arg(workspace::scratch("vllm")?).run()
}

pub(crate) fn fill_real_models() -> Result<()> {
    Environment::Vision.script("real_filling")?.arg("--build").arg(workspace::scratch("filling")?).run()
}
