//! Keeps a write from replacing what it reads.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::formats::SaveFormat;
use super::place::Place;
use crate::context::Context;
use crate::error::error;
use crate::hub::is_training_state;
use crate::hub::weights::INDEX;
use crate::{Result, Weights};

/// `replaced` are the files that the write would replace or remove.
pub(super) fn protect(place: &Place, model: &Weights, replaced: &[PathBuf]) -> Result<()> {
    let catalog = model.catalog();
    let inputs = || catalog.notes.inputs.values().chain([&catalog.table.context]);
    // An earlier result may lie in the folder of the source, where it is listed as a side file.
    let is_result = |path: &Path| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        model.files().get(name).is_some()
            && !is_training_state(name)
            && (SaveFormat::from_path(path).is_some() || name.ends_with(INDEX))
    };
    for path in replaced {
        for input in inputs() {
            if has_opened(place, input, path) || (!is_result(path) && lies_among(place, input, path)?) {
                let refusal =
                    error!(InvalidArgument, "writing this would replace the source; choose another target");
                return Err(refusal.in_file(Some(path)));
            }
        }
    }
    Ok(())
}

fn has_opened(place: &Place, input: &Context, path: &Path) -> bool {
    place.file_id(path).is_some_and(|file| input.has_opened(&file))
}

/// Whether `input` is a folder, and `path` lies at its top or beside a file that was read from it. Not every file
/// of a model is opened, such as a tokenizer, or a rank that only repeats the first.
fn lies_among(place: &Place, input: &Context, path: &Path) -> Result<bool> {
    let top = input.path.as_ref().and_then(|top| place.canonical(top));
    let Some((top, folder)) = top.zip(place.canonical(place.folder_of(path))) else { return Ok(false) };
    let is_read = |name: &OsString| has_opened(place, input, &folder.join(name));
    Ok(folder == top || (folder.starts_with(&top) && place.names_in(&folder)?.iter().any(is_read)))
}
