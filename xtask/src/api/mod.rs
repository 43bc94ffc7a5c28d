//! Snapshots of the libraries' public API in `docs/api`, so that a change to it shows in review.
//!
//! They are made from the sources, because rustdoc's JSON needs a nightly compiler. The workspace denies
//! `unreachable_pub` in CI, so every `pub` item is public. Auto traits such as `Send` do not show.

mod declarations;
mod modules;
mod names;
mod normalize;
mod paths;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::Value;
use similar::TextDiff;

use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Change nothing; print the differences and fail if there are any.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (folder, metadata) = (workspace::root().join("docs/api"), workspace::metadata()?);
    let mut stale = Vec::new();
    for package in metadata["packages"].as_array().context("Cargo lists no packages")? {
        let (Some(name), Some(crate_root)) = (package["name"].as_str(), library_root(package)) else {
            continue;
        };
        let file = folder.join(format!("{name}.txt"));
        let current = format!("// Features\n\n{}\n{}", features(package), snapshot(crate_root)?);
        if !options.check {
            fs::create_dir_all(&folder)?;
            fs::write(file, current)?;
            continue;
        }
        let committed = if file.exists() { fs::read_to_string(file)? } else { String::new() };
        if committed != current {
            print!("{}", TextDiff::from_lines(&committed, &current).unified_diff().header(name, name));
            stale.push(name);
        }
    }
    ensure!(
        stale.is_empty(),
        "the API of {} changed; if that is intended, run `cargo xtask api`",
        stale.join(", ")
    );
    Ok(())
}

fn library_root(package: &Value) -> Option<&Path> {
    let library = package["targets"].as_array()?.iter().find(|target| target["kind"][0] == "lib")?;
    library["src_path"].as_str().map(Path::new)
}

/// Each feature, with the package's other features that it turns on.
fn features(package: &Value) -> String {
    let features = &package["features"];
    let line = |(name, enables): (&String, &Value)| {
        let enables = enables.as_array().into_iter().flatten().filter_map(Value::as_str);
        let own: Vec<_> = enables.filter(|name| features.get(name).is_some()).collect();
        format!("{name} = {own:?}\n")
    };
    features.as_object().into_iter().flatten().map(line).collect()
}

fn snapshot(crate_root: &Path) -> Result<String> {
    let modules = modules::read(crate_root)?;
    Ok(format!("// Paths\n\n{}\n// Items\n\n{}", paths::list(&modules), declarations::list(&modules)))
}
