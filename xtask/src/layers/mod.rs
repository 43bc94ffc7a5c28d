//! Checks who uses whom: no modules use each other in a circle, and the facade keeps to its layers.
//!
//! A module uses another if it names an item that is defined there, under whatever re-export. Documentation
//! and tests do not count. A method that is called without naming its module cannot be seen.

mod circles;
mod mentions;
mod rules;
#[cfg(test)]
mod tests;
mod tree;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::tree::Tree;
use crate::workspace;

const FACADE: &str = "tensor-loader";

pub(crate) fn run() -> Result<()> {
    let mut faults = Vec::new();
    for (package, root) in crate_roots()? {
        let uses = Tree::read(&root)?.uses();
        let mut found = circles::find(&uses);
        if package == FACADE {
            found.extend(rules::broken(&uses));
        }
        faults.extend(found.iter().map(|fault| format!("{package}: {fault}")));
    }
    faults.iter().for_each(|fault| println!("{fault}"));
    ensure!(faults.is_empty(), "{} faults; the rules are in xtask/src/layers/rules.rs", faults.len());
    Ok(())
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
