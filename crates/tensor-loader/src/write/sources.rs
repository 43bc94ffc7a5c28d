//! Keeps a write from replacing what it reads.

use std::path::{Path, PathBuf};

use super::formats::SaveFormat;
use crate::context::{Context, FileId};
use crate::error::error;
use crate::hub::is_training_state;
use crate::hub::weights::INDEX;
use crate::source::folder_of;
use crate::{Result, Weights};

/// `replaced` are the files that the write would replace or remove.
pub(super) fn protect(model: &Weights, replaced: &[PathBuf]) -> Result<()> {
    let catalog = model.catalog();
    let inputs = || catalog.notes.inputs.values().chain([&catalog.table.context]);
    // An earlier result may lie in the folder of the source, where it is listed as a side file.
    let is_result = |path: &Path| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        model.files().get(name).is_some()
            && !is_training_state(name)
            && (SaveFormat::from_path(path).is_some() || name.ends_with(INDEX))
    };
    let is_source = |path: &&PathBuf| {
        inputs().any(|input| has_opened(input, path) || (!is_result(path) && lies_among(input, path)))
    };
    replaced.iter().find(is_source).map_or(Ok(()), |path| {
        Err(error!(InvalidArgument, "writing this would replace the source; choose another target")
            .in_file(Some(path)))
    })
}

fn has_opened(input: &Context, path: &Path) -> bool {
    FileId::at(path).is_some_and(|file| input.has_opened(&file))
}

/// Whether `input` is a folder, and `path` lies at its top or beside a file that was read from it. Not every file
/// of a model is opened, such as a tokenizer, or a rank that only repeats the first.
fn lies_among(input: &Context, path: &Path) -> bool {
    let top = input.path.as_ref().and_then(|top| top.canonicalize().ok());
    let Some((top, folder)) = top.zip(folder_of(path).canonicalize().ok()) else { return false };
    let mut neighbours = folder.read_dir().into_iter().flatten().flatten();
    folder == top || (folder.starts_with(&top) && neighbours.any(|file| has_opened(input, &file.path())))
}
