//! The folders inside a model's folder on a disk, which opening does not list.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::write::notice::Notice;
use crate::write::plan::PlannedFile;
use crate::{Error, Result};

/// Whether loading the model reads it: the further templates of a tokenizer, and the modules of
/// sentence-transformers, such as `1_Pooling`.
fn is_served(name: &str) -> bool {
    name == "additional_chat_templates"
        || name.split_once('_').is_some_and(|(number, _)| number.parse::<u8>().is_ok())
}

/// Plans copies in `target` of those in `source` that are served, and names the others.
pub(super) fn copies(source: &Path, target: &Path) -> Result<(Vec<PlannedFile>, Option<Notice>)> {
    let (mut files, mut left) = (Vec::new(), Vec::new());
    for (name, folder) in visible(source)?.into_iter().filter(|(_, path)| path.is_dir()) {
        if !is_served(&name) {
            // The target may be one of them.
            left.extend((folder.canonicalize().ok() != target.canonicalize().ok()).then_some(name));
            continue;
        }
        for (inner, path) in visible(&folder)? {
            match path.metadata().ok().filter(|found| found.is_file()) {
                Some(found) => files.push(copy(path, target.join(&name).join(inner), found.len())),
                None => left.push(format!("{name}/{inner}")),
            }
        }
    }
    Ok((files, Notice::about("folders left behind", left)))
}

fn visible(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries: io::Result<Vec<_>> = folder.read_dir().and_then(Iterator::collect);
    let entries = entries.map_err(|cause| Error::io(cause).in_file(Some(folder)))?;
    let mut named: Vec<_> =
        entries.iter().map(|entry| (entry.file_name().display().to_string(), entry.path())).collect();
    named.retain(|(name, _)| !name.starts_with('.'));
    named.sort();
    Ok(named)
}

fn copy(from: PathBuf, to: PathBuf, len: u64) -> PlannedFile {
    PlannedFile::produced(to, len, move |out| {
        let mut file = File::open(&from).map_err(|cause| Error::io(cause).in_file(Some(&from)))?;
        io::copy(&mut file, out)
            .map(drop)
            .map_err(|cause| Error::io(cause).at(format_args!("copying {}", from.display())))
    })
}
