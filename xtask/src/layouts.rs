//! Regenerates the table of `model-layouts`, or checks that it is current.

use anyhow::{Result, ensure};
use fs_err as fs;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

const TABLE: &str = "crates/model-layouts/tables/transformers.txt";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Change nothing; fail if the table is stale.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let cache = workspace::target_folder()?.join("xtask/layouts");
    let (committed, fresh) = (workspace::root().join(TABLE), cache.join("transformers.txt"));
    Environment::Newest.script("layouts")?.args([&cache, &fresh]).run()?;
    if options.check {
        let is_current = fs::read(committed)? == fs::read(&fresh)?;
        ensure!(is_current, "{TABLE} differs from {}; run `cargo xtask layouts`", fresh.display());
    } else {
        fs::copy(fresh, committed)?;
    }
    Ok(())
}
