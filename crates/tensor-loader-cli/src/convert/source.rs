//! Keeps a conversion from replacing what it reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tensor_loader::Weights;

use super::folder_of;
use crate::failure::Failure;

pub(super) fn protect(source: &Path, weights: &Weights, target: &Path, is_sharded: bool) -> Result<()> {
    let shards = existing_shards(target, is_sharded);
    let resolved = shards
        .into_iter()
        .chain([target.to_owned()])
        .filter_map(|path| Some((path.canonicalize().ok()?, path)));
    let endangered: Vec<_> = resolved.collect();
    if endangered.is_empty() {
        return Ok(());
    }
    let in_use = files_in_use(source, weights)?;
    if let Some((_, path)) =
        endangered.iter().find(|(real, _)| in_use.iter().any(|used| used.starts_with(real)))
    {
        let refusal = Failure::refusal(format_args!("writing {} would replace the source", path.display()));
        bail!(refusal.hint("choose another target"));
    }
    Ok(())
}

/// The shards and the index that bear the name of `target`. New shards replace them, and so does a single
/// file, if an index makes them one model.
fn existing_shards(target: &Path, is_sharded: bool) -> Vec<PathBuf> {
    // Some file systems ignore letter case.
    let lowercase =
        |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().to_string_lossy().to_lowercase();
    let [name, stem, extension] = [target.file_name(), target.file_stem(), target.extension()].map(lowercase);
    let is_index = |path: &PathBuf| lowercase(path.file_name()) == format!("{name}.index.json");
    let is_shard = |path: &PathBuf| {
        let found = lowercase(path.file_name());
        let is_numbered =
            found.strip_prefix(&stem).is_some_and(|rest| rest.starts_with("-0") && rest.contains("-of-"));
        is_numbered && found.ends_with(&extension)
    };
    let files: Vec<_> = children(folder_of(target)).filter(|path| is_shard(path) || is_index(path)).collect();
    if is_sharded || files.iter().any(is_index) { files } else { Vec::new() }
}

fn files_in_use(source: &Path, weights: &Weights) -> Result<HashSet<PathBuf>> {
    // Not every tensor tells its file, so all of a source folder counts, except for its side files.
    let is_side_file =
        |path: &PathBuf| path.file_name().and_then(|name| weights.files().get(name.to_str()?)).is_some();
    let mut files: HashSet<_> =
        children(source).filter(|path| !is_side_file(path)).chain([source.to_owned()]).collect();
    for tensor in weights {
        files.extend(tensor.location()?.and_then(|location| location.file()).map(Path::to_owned));
    }
    Ok(files.iter().filter_map(|file| file.canonicalize().ok()).collect())
}

/// Nothing, if `folder` is none.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
