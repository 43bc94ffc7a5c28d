//! File system calls, with a way round those that SMB, FAT or a bucket mounted with FUSE may lack.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use tempfile::TempPath;

use crate::Error;
use crate::error::error;

/// How the names of temporary files and folders start.
pub(super) const HIDDEN: &str = ".tensor-loader-";

pub(in crate::write) fn exists(path: &Path) -> Error {
    error!(AlreadyExists, "the file exists already").in_file(Some(path))
}

/// Ignores the errors by which a file system says that it lacks a call.
fn where_supported(result: io::Result<()>) -> io::Result<()> {
    match result.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::Unsupported | ErrorKind::InvalidInput | ErrorKind::PermissionDenied) => Ok(()),
        _ => result,
    }
}

/// A hidden file in `folder`. It gets the permissions of the `old` file that it will replace, or else what the umask
/// allows, but never more than those of the file that is `copied` into it.
pub(super) fn create_temporary(
    folder: &Path,
    old: Option<Permissions>,
    copied: Option<Permissions>,
) -> io::Result<(File, TempPath)> {
    let is_exact = old.is_some();
    let permissions = common_permissions(old, copied);
    // Opened by us, since `tempfile` would make it readable by its owner only.
    let mut options = File::options();
    options.write(true).create_new(true);
    // Set the mode at creation: a private file must never be readable, and some systems cannot change it later.
    #[cfg(unix)]
    if let Some(permissions) = &permissions {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        options.mode(permissions.mode());
    }
    let file =
        tempfile::Builder::new().prefix(HIDDEN).suffix(".tmp").make_in(folder, |path| options.open(path))?;
    if let Some(permissions) = permissions.filter(|_| is_exact) {
        where_supported(file.as_file().set_permissions(permissions))?;
    }
    Ok(file.into_parts())
}

/// The stricter of two permissions: a copy is as private as its source, and as the file that it replaces.
fn common_permissions(old: Option<Permissions>, copied: Option<Permissions>) -> Option<Permissions> {
    #[cfg(unix)]
    if let Some(copied) = &copied {
        use std::os::unix::fs::PermissionsExt;
        return Some(Permissions::from_mode(
            copied.mode() & old.map_or(0o777, |old| (old.mode() | 0o700) & 0o777),
        ));
    }
    old.or(copied)
}

/// Asks the system to start writing these bytes to the disk, and does not wait. On Linux, advising that dirty pages
/// are not needed does that, and leaves them cached.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(super) fn start_writeback(file: &File, bytes: Range<u64>) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(
        file,
        bytes.start,
        (bytes.end - bytes.start).try_into().ok(),
        rustix::fs::Advice::DontNeed,
    );
}

/// Spares the file system from finding room block by block. If this fails, writing will tell whether it matters.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(super) fn reserve(file: &File, len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len);
}

pub(super) fn sync(file: &File) -> io::Result<()> {
    where_supported(file.sync_all())
}

/// Syncs a folder where the system can, so that a power cut does not reorder the renames in it.
pub(super) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// A rename that fails with `AlreadyExists` if `to` does.
///
/// Without `RENAME_NOREPLACE` the check is a step of its own, so a file that appears just then is replaced.
pub(super) fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        // If this fails for another reason than a missing flag, the plain rename below reports it.
        if renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).is_ok() {
            return Ok(());
        }
    }
    if to.symlink_metadata().is_ok() { Err(ErrorKind::AlreadyExists.into()) } else { fs::rename(from, to) }
}
