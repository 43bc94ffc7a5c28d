//! Keeps a conversion from replacing what it reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tensor_loader::{SaveFormat, Weights};

use crate::failure::Failure;
use crate::input;

/// `replaced` are the files that the conversion would replace or remove.
pub(super) fn protect(source: &Path, weights: &Weights, replaced: &[PathBuf]) -> Result<()> {
    let endangered: Vec<_> =
        replaced.iter().filter_map(|path| Some((path.canonicalize().ok()?, path))).collect();
    // Nothing at a URL can be replaced, and asking where its tensors lie would cost a request for each.
    if endangered.is_empty() || input::as_url(source).is_some() {
        return Ok(());
    }
    let in_use = files_in_use(source, weights)?;
    if let Some((_, path)) = endangered.iter().find(|(real, _)| in_use.contains(real)) {
        let refusal = Failure::refusal(format_args!("writing {} would replace the source", path.display()));
        bail!(refusal.hint("choose another target"));
    }
    Ok(())
}

fn files_in_use(source: &Path, weights: &Weights) -> Result<HashSet<PathBuf>> {
    // Not every tensor tells its file, so all of a source folder counts, except for an earlier result in it.
    let is_result = |path: &PathBuf| {
        let is_side_file = path.file_name().and_then(|name| weights.files().get(name.to_str()?)).is_some();
        is_side_file && (SaveFormat::from_path(path).is_some() || path.to_string_lossy().contains(".index."))
    };
    let mut files: HashSet<_> =
        children(source).filter(|path| !is_result(path)).chain([source.to_owned()]).collect();
    for tensor in weights {
        files.extend(tensor.location()?.and_then(|location| location.file()).map(Path::to_owned));
    }
    Ok(files.iter().filter_map(|file| file.canonicalize().ok()).collect())
}

/// Nothing, if `folder` is none.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
