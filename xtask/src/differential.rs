//! Compares the command and `torch_load` with `torch.load` on seeded random checkpoints.

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many checkpoints to build.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// The seed of the first checkpoint; each later one has the next.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    Environment::Newest
        .script("differential")?
        .args([workspace::release_command()?, workspace::scratch("differential")?])
        .args([options.seed.to_string(), options.count.to_string()])
        .run()
}
