//! Checks who uses whom: no modules use each other in a circle, the facade keeps to its layers, and front ends
//! hold no rule about models.
//!
//! A module uses another if it names an item that is defined there, under whatever re-export. Documentation
//! and tests do not count. A method that is called without naming its module cannot be seen.

mod circles;
mod mentions;
mod rules;
#[cfg(test)]
mod tests;
mod tree;
mod vocabulary;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use self::tree::{Text, Tree};
use crate::workspace;

const FACADE: &str = "tensor-loader";
const PYTHON: &str = "tensor-loader-python";
const FRONT_ENDS: &[&str] =
    &["tensor-loader-burn", "tensor-loader-c", "tensor-loader-candle", "tensor-loader-cli", PYTHON];

pub(crate) fn run() -> Result<()> {
    let trees = crate_roots()?.into_iter().map(|(package, root)| Ok((package, Tree::read(&root)?)));
    let trees = trees.collect::<Result<Vec<_>>>()?;
    let (_, facade) = trees.iter().find(|(package, _)| package == FACADE).context("there is no facade")?;
    let names = vocabulary::names(&facade.texts());

    let mut faults = Vec::new();
    for (package, tree) in &trees {
        let (uses, mut texts) = (tree.uses(), tree.texts());
        let mut found = circles::find(&uses);
        if package == PYTHON {
            texts.extend(texts_of_python_package()?);
        }
        if package == FACADE {
            found.extend(rules::broken(&uses));
            found.extend(vocabulary::faults_in_facade(&texts, &names));
        } else if FRONT_ENDS.contains(&package.as_str()) {
            found.extend(rules::broken_by_front_end(&uses));
            found.extend(vocabulary::faults_in_front_end(&texts, &names));
        }
        faults.extend(found.iter().map(|fault| format!("{package}: {fault}")));
    }
    faults.iter().for_each(|fault| println!("{fault}"));
    ensure!(faults.is_empty(), "{} faults; the rules are in xtask/src/layers", faults.len());
    Ok(())
}

fn texts_of_python_package() -> Result<BTreeSet<Text>> {
    let mut texts = BTreeSet::new();
    for entry in walkdir::WalkDir::new(workspace::root().join("crates").join(PYTHON).join("python")) {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "py") {
            let source = fs::read_to_string(entry.path())?;
            texts.extend(vocabulary::texts_in_python(&entry.file_name().to_string_lossy(), &source));
        }
    }
    Ok(texts)
}

/// The root file of each library and program, with the name of its package.
fn crate_roots() -> Result<Vec<(String, PathBuf)>> {
    let metadata = workspace::metadata()?;
    let mut roots = Vec::new();
    for package in metadata["packages"].as_array().context("Cargo lists no packages")? {
        let name = package["name"].as_str().context("a package has no name")?;
        for target in package["targets"].as_array().context("a package has no targets")? {
            if !["test", "bench", "example"].iter().any(|kind| target["kind"][0] == *kind) {
                let root = target["src_path"].as_str().context("a target has no source")?;
                roots.push((name.to_owned(), root.into()));
            }
        }
    }
    Ok(roots)
}
