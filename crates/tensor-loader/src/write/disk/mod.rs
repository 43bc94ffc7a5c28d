//! Puts files on the disk so that they appear together and complete, or not at all.

mod calls;
mod exchange;
mod staging;
// They need the system's temporary folder, which WASI lacks.
#[cfg(all(test, feature = "safetensors", not(target_family = "wasm")))]
mod tests;
mod writeback;

use std::path::{self, Component, Path, PathBuf};

pub(super) use self::calls::exists;
pub(super) use self::staging::Staging;

/// Whether `path` ends in a separator, `.` or `..`, which the methods of `Path` pass over.
pub(super) fn names_folder(path: &Path) -> bool {
    let text = path.to_string_lossy();
    !text.is_empty() && matches!(text.rsplit(path::is_separator).next(), Some("" | "." | ".."))
}

/// `path` without each `missing/..`. Making the missing folder would lead to a file that nobody had looked at.
pub(super) fn without_detours(path: &Path) -> PathBuf {
    let mut direct = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && direct.file_name().is_some() && direct.symlink_metadata().is_err()
        {
            direct.pop();
        } else {
            direct.push(part);
        }
    }
    if direct.as_os_str().is_empty() && !path.as_os_str().is_empty() { ".".into() } else { direct }
}
