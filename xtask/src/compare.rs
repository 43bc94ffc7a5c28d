//! Times us beside the other readers and the machine's bare limits. Linux only.

use anyhow::{Result, ensure};

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only where `WORKLOAD INPUT CONTESTANT` matches, as in `^cast` or `many.pt ours`.
    #[arg(long, value_name = "REGEX")]
    only: Option<String>,
    /// Runs of each contestant. Slow ones get fewer, and quick ones more.
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Run only these sections; with none named, only print the stored results. `main` includes one thread.
    #[arg(long, num_args = 0.., value_delimiter = ',', value_parser = ["main", "first-run", "cold", "memory"])]
    sections: Option<Vec<String>>,
    /// Rewrite the documents after a partial run too, with stored results for the rest.
    #[arg(long)]
    publish: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the comparison runs only on Linux");
    let folder = workspace::target_folder()?.join("xtask/compare");
    let build = folder.join("build");
    // One at a time, so that they lend each other no features.
    for package in ["ours", "peers"] {
        workspace::cargo()
            .args(["build", "--release", "--manifest-path", "xtask/compare/Cargo.toml", "--package", package])
            .arg("--target-dir")
            .arg(&build)
            .run()?;
    }

    let mut script = Environment::Newest.script("compare")?;
    script.args([workspace::root(), &folder, &build.join("release"), &workspace::release_command()?]);
    script.arg(format!("--runs={}", options.runs));
    script.args(options.only.iter().map(|pattern| format!("--only={pattern}")));
    script.args(options.publish.then_some("--publish"));
    if let Some(sections) = &options.sections {
        script.arg("--sections").args(sections);
    }
    script.run()
}
