//! Times us beside the other readers and the machine's bare limits. The work is in `xtask/python/compare`.

use anyhow::{Result, ensure};

use crate::process::CommandExt;
use crate::python::Environment;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    /// The suites to run, and options; `--help` lists both.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the comparison runs only on Linux");
    let mut script = Environment::Newest.script("compare")?;
    let names_others = options.arguments.first().is_some_and(|first| !first.starts_with('-'));
    if !names_others || options.arguments.iter().any(|argument| argument == "frameworks") {
        script.env("FRAMEWORKS_PYTHON", Environment::Frameworks.interpreter()?);
    }
    script.args(&options.arguments).run()
}
