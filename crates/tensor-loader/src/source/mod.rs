//! Where bytes come from: files, the caller's memory, and inflated streams.

mod inflate;
#[allow(unsafe_code)]
mod map;
#[allow(unsafe_code)]
pub(crate) mod memory;
mod region;
mod storage;

use std::path::Path;

pub(crate) use inflate::inflate;
pub(crate) use region::Region;
pub(crate) use storage::Storage;

/// The folder that `file` lies in, also if the path is a bare name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
