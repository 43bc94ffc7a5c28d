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
    real.strip_prefix(&top).is_ok_and(|inner| !is_hidden(inner)) || is_in_hub_cache(&real, &top)
}

/// A clone's `.git/config` can hold a token. git-annex keeps the contents of ordinary files nearby.
fn is_hidden(inner: &Path) -> bool {
    let is_in_hidden_place = inner.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    is_in_hidden_place && !inner.starts_with(".git/annex/objects")
}

/// A revision in the cache of Hugging Face is all links, to the `blobs` of its repository or of the whole cache.
/// Older clients put such links into a `local_dir` too.
fn is_in_hub_cache(real: &Path, top: &Path) -> bool {
    let Some(owner) = real.ancestors().find(|folder| folder.ends_with("blobs")).and_then(Path::parent) else {
        return false;
    };
    let own = top.ancestors().find(|folder| folder.join("snapshots").is_dir());
    own.is_some_and(|repository| repository.ancestors().take(2).any(|folder| folder == owner))
        || owner.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"models--"))
}

/// For a file that the model needs, and that does not [stay inside](stays_inside).
pub(super) fn refusal(name: &str, file: &SideFile) -> Error {
    let exists = matches!(file.address(), Some(Address::Disk(path)) if path.exists());
    let cause = if exists { "out of the source or to a hidden file, and is not followed" } else { "nowhere" };
    let refusal = error!(
        InvalidArgument,
        "the model needs {name:?}, which is a link that leads {cause}; put the file itself there"
    );
    refusal.in_file(file.context().path.as_deref()).with_remedies([Remedy::FilterFiles])
}
