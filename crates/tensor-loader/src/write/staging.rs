//! Files that appear together and complete, or not at all.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{bail, error};
use crate::source::folder_of;
use crate::{Error, Result};

/// Writes of this size and more go straight to the file.
const BUFFER_LEN: usize = 128 << 10;

/// Runs `write` through a buffer, and flushes only if it succeeds.
pub(super) fn buffered(out: &mut dyn Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_LEN, out);
    let written = write(&mut out).and_then(|()| out.flush().map_err(Error::io));
    // Dropping it whole would write once more after a failure.
    drop(out.into_parts());
    written
}

/// Files under temporary names. Dropping it before [`commit`](Self::commit) removes all that it made.
pub(super) struct Staging {
    overwrite: bool,
    /// The files of the model that this one replaces, whether under the same names or not.
    earlier: Vec<PathBuf>,
    files: Vec<Staged>,
    /// Files that are in place, and that replaced nothing.
    placed: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

struct Staged {
    temporary: TempPath,
    target: PathBuf,
    replaces: bool,
}

impl Staging {
    pub(super) fn new(overwrite: bool) -> Self {
        Self { overwrite, earlier: Vec::new(), files: Vec::new(), placed: Vec::new(), folders: Vec::new() }
    }

    /// Fails unless `target` may be written. Gives the permissions of the file that is there.
    pub(super) fn check(&self, target: &Path) -> Result<Option<Permissions>> {
        let check = || match target.metadata() {
            // A rename would put a file in the place of a pipe or a device.
            Ok(found) if !found.is_file() => bail!(InvalidArgument, "this exists, and is not a regular file"),
            _ if !self.overwrite && target.symlink_metadata().is_ok() => Err(exists()),
            found => Ok(found.ok().map(|found| found.permissions())),
        };
        check().map_err(|error| error.in_file(Some(target)))
    }

    /// Has [`commit`](Self::commit) remove those of `earlier` that it does not replace.
    pub(super) fn supersede(&mut self, earlier: Vec<PathBuf>) {
        self.earlier = earlier;
    }

    /// `write` must write `least_len` bytes or more.
    pub(super) fn add(
        &mut self,
        target: &Path,
        least_len: u64,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let old_permissions = self.check(target)?;
        let replaces = old_permissions.is_some();
        let stage = || {
            let (mut file, temporary) = self.create_beside(target).map_err(Error::io)?;
            // Before any data, which may be private.
            old_permissions
                .map_or(Ok(()), |permissions| file.set_permissions(permissions))
                .map_err(Error::io)?;
            reserve(&file, least_len);
            buffered(&mut file, write).map(|()| (file, temporary))
        };
        let (file, temporary) = stage().map_err(|error| error.in_file(Some(target)))?;
        self.files.push(Staged { temporary, target: target.to_owned(), replaces });
        // A crash soon after the rename must not cost the old data. A new file risks none.
        if replaces || !self.earlier.is_empty() {
            file.sync_all().map_err(|cause| Error::io(cause).in_file(Some(target)))?;
        }
        Ok(())
    }

    fn create_beside(&mut self, target: &Path) -> io::Result<(File, TempPath)> {
        let folder = folder_of(target);
        let is_missing =
            |folder: &&Path| !folder.as_os_str().is_empty() && folder.symlink_metadata().is_err();
        let missing: Vec<_> = folder.ancestors().take_while(is_missing).collect();
        for folder in missing.into_iter().rev() {
            match fs::create_dir(folder) {
                Ok(()) => self.folders.push(folder.to_owned()),
                Err(_) if folder.is_dir() => {}
                Err(cause) => return Err(cause),
            }
        }
        // Opened by us, since `tempfile` would make it readable by its owner only.
        let mut builder = tempfile::Builder::new();
        let file = builder
            .prefix(".tensor-loader-")
            .suffix(".tmp")
            .make_in(folder, |path| File::create_new(path))?;
        Ok(file.into_parts())
    }

    /// Renames the files in the order in which they were added, then removes what they supersede.
    pub(super) fn commit(mut self) -> Result<Vec<PathBuf>> {
        let mut written = Vec::with_capacity(self.files.len());
        for Staged { temporary, target, replaces } in std::mem::take(&mut self.files) {
            let renamed = if self.overwrite {
                temporary.persist(&target)
            } else {
                temporary.persist_noclobber(&target)
            };
            renamed.map_err(|failure| {
                let is_taken = failure.error.kind() == io::ErrorKind::AlreadyExists;
                if is_taken { exists() } else { Error::io(failure.error) }.in_file(Some(&target))
            })?;
            if !replaces {
                self.placed.push(target.clone());
            }
            written.push(target);
        }
        self.placed.clear();
        self.folders.clear();

        let kept: HashSet<_> = written.iter().collect();
        for stale in self.earlier.iter().filter(|path| self.overwrite && !kept.contains(path)) {
            match fs::remove_file(stale) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::io(cause)
                        .at("cannot remove this part of the old model")
                        .in_file(Some(stale)));
                }
                _ => {}
            }
        }
        Ok(written)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.files.clear();
        // An error is already on its way, and says more than these would.
        self.placed.iter().for_each(|file| drop(fs::remove_file(file)));
        self.folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// Spares the file system from finding room block by block. If this fails, writing will tell whether it matters.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn reserve(file: &File, len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len);
}

fn exists() -> Error {
    error!(AlreadyExists, "the file exists already")
}
