//! Regenerates `fixtures/`, or checks that its expectations are current.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use walkdir::WalkDir;

use crate::process::CommandExt;
use crate::python::Environment;
use crate::workspace;

/// Modules of `xtask/python/fixtures`, by the environments that run them.
const FOR_BOTH: &[&str] = &["torch_containers", "torch_objects", "torch_tensors"];
const FOR_OLD: &[&str] = &["torch_script"];
const FOR_NEWEST: &[&str] = &[
    "broken",
    "casts",
    "ct2_files",
    "numpy_files",
    "pickles",
    "torch_early",
    "torch_folders",
    "torch_newest",
];

/// The one file that is not generated.
const README: &str = "README.md";
const MAX_TOTAL_BYTES: u64 = 3_000_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Change nothing; fail if an expectation is stale, or a file is missing or extra.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (committed, fresh) = (workspace::root().join("fixtures"), workspace::scratch("fixtures")?);
    generate(&fresh)?;
    let differences = differences(&committed, &fresh)?;
    for (file, difference) in &differences {
        println!("{difference:?}: fixtures/{}", file.display());
    }
    if options.check {
        ensure!(differences.is_empty(), "the fixtures are out of date; run `cargo xtask fixtures`");
        return Ok(());
    }
    for file in files(&committed)? {
        fs::remove_file(committed.join(file))?;
    }
    for file in files(&fresh)? {
        let target = committed.join(&file);
        fs::create_dir_all(target.parent().unwrap_or(&committed))?;
        fs::copy(fresh.join(file), target)?;
    }
    Ok(())
}

fn generate(folder: &Path) -> Result<()> {
    for (environment, modules) in [(Environment::Old, FOR_OLD), (Environment::Newest, FOR_NEWEST)] {
        // The hash seed decides the order in which a set of strings is pickled.
        environment
            .script("fixtures")?
            .env("PYTHONHASHSEED", "0")
            .arg(folder)
            .args(FOR_BOTH)
            .args(modules)
            .run()?;
    }
    let mut total = 0;
    for file in files(folder)? {
        total += fs::metadata(folder.join(file))?.len();
    }
    ensure!(
        total <= MAX_TOTAL_BYTES,
        "the fixtures take {total} bytes, above the limit of {MAX_TOTAL_BYTES}"
    );
    Ok(())
}

#[derive(Debug, PartialEq)]
enum Difference {
    Missing,
    Extra,
    Stale,
}

fn differences(committed: &Path, fresh: &Path) -> Result<Vec<(PathBuf, Difference)>> {
    let (committed_files, fresh_files) = (files(committed)?, files(fresh)?);
    let mut differences = Vec::new();
    for file in committed_files.union(&fresh_files) {
        let difference = if !committed_files.contains(file) {
            Difference::Missing
        } else if !fresh_files.contains(file) {
            Difference::Extra
        } else if is_expectation(file) && fs::read(committed.join(file))? != fs::read(fresh.join(file))? {
            Difference::Stale
        } else {
            continue;
        };
        differences.push((file.clone(), difference));
    }
    Ok(differences)
}

/// Only these can be compared: PyTorch puts memory addresses and random ids into some weight files.
fn is_expectation(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "json" || extension == "txt")
}

/// The generated files under `folder`, relative to it.
fn files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let relative = entry.path().strip_prefix(folder)?;
        if entry.file_type().is_file() && relative != Path::new(README) {
            files.insert(relative.to_owned());
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        folder
    }

    #[test]
    fn check_finds_stale_missing_and_extra_files_but_lets_weights_vary() {
        let committed = folder_with(&[(README, ""), ("a.pt", "1"), ("a.pt.expect.json", "1"), ("b.pt", "")]);
        let fresh = folder_with(&[("a.pt", "2"), ("a.pt.expect.json", "2"), ("c.pt", "")]);
        assert_eq!(
            differences(committed.path(), fresh.path()).unwrap(),
            [
                ("a.pt.expect.json".into(), Difference::Stale),
                ("b.pt".into(), Difference::Extra),
                ("c.pt".into(), Difference::Missing),
            ]
        );
    }
}
