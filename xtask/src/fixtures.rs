//! Regenerates `fixtures/`, or checks that it is current.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use walkdir::WalkDir;

use crate::process::CommandExt;
use crate::python::Environment::{self, Compressor, Frameworks, Newest, Old, Quantizers};
use crate::workspace;

/// The modules of `xtask/python/fixtures`, with the environments that run them.
const MODULES: &[(&str, &[Environment])] = &[
    ("adapters", &[Newest]),
    ("architectures", &[Newest]),
    ("broken", &[Newest]),
    ("casts", &[Newest]),
    ("compressor_files", &[Compressor]),
    ("conventions", &[Newest]),
    ("ct2_files", &[Newest]),
    ("gguf_files", &[Newest]),
    ("importance", &[Newest]),
    ("llama_cpp", &[Newest]),
    ("jax_files", &[Frameworks]),
    ("keras_files", &[Frameworks]),
    ("numpy_files", &[Newest]),
    ("onnx_files", &[Frameworks]),
    ("onnx_quantized", &[Frameworks]),
    ("other_adapters", &[Newest]),
    ("other_libraries", &[Newest]),
    ("pickles", &[Newest]),
    ("quantized_floats", &[Quantizers]),
    ("quantized_integers", &[Quantizers]),
    ("quantized_others", &[Quantizers]),
    ("runs", &[Newest]),
    ("split_checkpoints", &[Newest]),
    ("tensorflow_files", &[Frameworks]),
    ("torch_containers", &[Old, Newest]),
    ("torch_early", &[Newest]),
    ("torch_folders", &[Newest]),
    ("torch_newest", &[Newest]),
    ("torch_objects", &[Old, Newest]),
    ("torch_script", &[Old]),
    ("torch_tensors", &[Old, Newest]),
];

/// The one file that is not generated.
const README: &str = "README.md";
const MAX_TOTAL_BYTES: u64 = 8_000_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these modules, and remove no file.
    #[arg(value_parser = MODULES.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    modules: Vec<String>,
    /// Change nothing; fail if a file is stale, missing or extra.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (committed, fresh) = (workspace::root().join("fixtures"), workspace::scratch("fixtures")?);
    generate(&fresh, &options.modules)?;
    let mut differences = differences(&committed, &fresh)?;
    differences.retain(|(_, difference)| options.modules.is_empty() || *difference != Difference::Extra);
    for (file, difference) in &differences {
        println!("{difference:?}: fixtures/{}", file.display());
    }
    if options.check {
        ensure!(differences.is_empty(), "the fixtures are out of date; run `cargo xtask fixtures`");
        return Ok(());
    }
    for (file, difference) in differences {
        let target = committed.join(&file);
        if difference == Difference::Extra {
            fs::remove_file(target)?;
        } else {
            fs::create_dir_all(target.parent().unwrap_or(&committed))?;
            fs::copy(fresh.join(file), target)?;
        }
    }
    Ok(())
}

/// Runs the `chosen` modules, or all if there is none.
fn generate(folder: &Path, chosen: &[String]) -> Result<()> {
    for environment in [Old, Newest, Compressor, Quantizers, Frameworks] {
        let modules: Vec<_> = MODULES
            .iter()
            .filter(|(_, environments)| environments.contains(&environment))
            .map(|(name, _)| name)
            .filter(|name| chosen.is_empty() || chosen.iter().any(|each| each == *name))
            .collect();
        if !modules.is_empty() {
            // The hash seed decides the order in which a set of strings is pickled.
            environment.script("fixtures")?.env("PYTHONHASHSEED", "0").arg(folder).args(modules).run()?;
        }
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
        } else if fs::read(committed.join(file))? != fs::read(fresh.join(file))? {
            Difference::Stale
        } else {
            continue;
        };
        differences.push((file.clone(), difference));
    }
    Ok(differences)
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
    fn check_finds_stale_missing_and_extra_files() {
        let committed = folder_with(&[(README, ""), ("a.pt", "1"), ("a.pt.expect.json", "1"), ("b.pt", "")]);
        let fresh = folder_with(&[("a.pt", "2"), ("a.pt.expect.json", "1"), ("c.pt", "")]);
        assert_eq!(
            differences(committed.path(), fresh.path()).unwrap(),
            [
                ("a.pt".into(), Difference::Stale),
                ("b.pt".into(), Difference::Extra),
                ("c.pt".into(), Difference::Missing),
            ]
        );
    }
}
