//! Symbolic links among the side files. A model that somebody else made must not copy a private file.

use std::path::Path;

use crate::error::error;
use crate::source::{Address, folder_of};
use crate::{Error, Remedy, SideFile};

/// Whether `file` is no link, or one to a file within the folder that was opened.
pub(super) fn stays_inside(file: &SideFile) -> bool {
    let (Some(Address::Disk(path)), Some(opened)) = (file.address(), &file.context().path) else {
        return true;
    };
    let opened = if opened.is_dir() { opened } else { folder_of(opened) };
    let (Ok(real), Ok(top)) = (path.canonicalize(), opened.canonicalize()) else { return false };
    real.starts_with(&top) || is_in_hub_cache(&real, &top)
}

/// A revision in the cache of Hugging Face is all links, to the `blobs` of its repository or of the whole cache.
fn is_in_hub_cache(real: &Path, top: &Path) -> bool {
    let mut repositories = top.ancestors().filter(|folder| folder.join("snapshots").is_dir());
    repositories.next().is_some_and(|repository| {
        repository.ancestors().take(2).any(|folder| real.starts_with(folder.join("blobs")))
    })
}

/// For a file that the model needs, and that does not [stay inside](stays_inside).
pub(super) fn refusal(name: &str, file: &SideFile) -> Error {
    let exists = matches!(file.address(), Some(Address::Disk(path)) if path.exists());
    let cause = if exists { "out of the source, and is not followed" } else { "nowhere" };
    let refusal = error!(InvalidArgument, "the model needs {name:?}, which is a link that leads {cause}");
    refusal.in_file(file.context().path.as_deref()).with_remedies([Remedy::FilterFiles])
}
