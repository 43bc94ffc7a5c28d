//! Replaces a file all at once or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, ErrorKind, Result};

/// A temporary file that takes its target's place when committed, and is deleted otherwise.
#[derive(Debug)]
pub(crate) struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let (target, permissions) = match fs::metadata(path) {
            // Through a symbolic link, it is the link's target that is replaced.
            Ok(old) if old.is_file() => (fs::canonicalize(path)?, Some(old.permissions())),
            Ok(_) => return Err(Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => (std::path::absolute(path)?, None),
            Err(error) => return Err(error.into()),
        };
        // Created as any other file is; `tempfile`'s own would be private to its owner.
        let temporary = tempfile::Builder::new()
            .prefix(".npy-")
            .suffix(".tmp")
            .make_in(target.parent().unwrap_or(&target), |path| File::create_new(path))?;
        if let Some(permissions) = permissions {
            where_supported(temporary.as_file().set_permissions(permissions))?;
        }
        Ok(Self { temporary, target })
    }

    pub(crate) fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub(crate) fn commit(self) -> Result<()> {
        // Without this, a power cut could leave a file of zeros under the target's name.
        where_supported(self.file().sync_data())?;
        // Unlike `persist`, this replaces a file that is open on Windows too.
        let mut temporary = self.temporary.into_temp_path();
        fs::rename(&temporary, &self.target).map_err(|error| Error::from(error).in_file(&self.target))?;
        temporary.disable_cleanup(true);
        Ok(())
    }
}

/// Passes over the answers by which SMB, FAT or a mounted bucket says that it has no `fchmod` or `fsync`.
pub(super) fn where_supported(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    result.or_else(|error| {
        if [Unsupported, InvalidInput, PermissionDenied].contains(&error.kind()) {
            Ok(())
        } else {
            Err(error)
        }
    })
}
