//! Where a plan's files go, and what lies there already.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk;
use super::formats::SaveFormat;
use super::options::SaveOptions;
use super::store::Listing;
use crate::context::FileId;
use crate::error::error;
use crate::source::folder_of;
use crate::{Result, SideFile};

/// Whether a write to the local `path` makes a folder that is ready to serve: if it ends in a separator, or is a
/// folder already and has no format's extension.
pub fn is_folder_target(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    disk::names_folder(path) || (path.is_dir() && SaveFormat::from_path(path).is_none())
}

#[derive(Clone)]
pub(super) enum Place {
    Disk,
    Store(Arc<Listing>),
}

impl Place {
    pub(super) fn of(options: &SaveOptions) -> Self {
        options
            .store
            .as_ref()
            .map_or(Self::Disk, |store| Self::Store(Arc::new(Listing::new(store.0.clone()))))
    }

    /// The path that the other methods take for the one that the caller has `given`.
    pub(super) fn target(&self, given: &Path) -> Result<PathBuf> {
        match self {
            Self::Disk => Ok(disk::without_detours(given)),
            Self::Store(listing) => listing.path_of(given),
        }
    }

    /// Whether the caller means a folder. The root of a store has the empty path.
    pub(super) fn names_folder(&self, given: &Path) -> bool {
        match self {
            Self::Disk => is_folder_target(given),
            Self::Store(_) => disk::names_folder(given) || given.as_os_str().is_empty(),
        }
    }

    /// The names in `folder`, in any order. None if it does not exist.
    pub(super) fn names_in(&self, folder: &Path) -> Result<Vec<OsString>> {
        Ok(match self {
            Self::Disk => {
                folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
            }
            Self::Store(listing) => listing.entries(folder)?.keys().map(OsString::from).collect(),
        })
    }

    pub(super) fn folder_of<'p>(&self, file: &'p Path) -> &'p Path {
        match self {
            Self::Disk => folder_of(file),
            Self::Store(_) => file.parent().unwrap_or(file),
        }
    }

    /// Whether a new file at `path` would take the place of something, be it a link that leads nowhere.
    pub(super) fn has(&self, path: &Path) -> Result<bool> {
        match self {
            Self::Disk => Ok(path.symlink_metadata().is_ok()),
            Self::Store(listing) => Ok(listing.size(path)?.is_some()),
        }
    }

    /// Those of `paths` that it [has](Self::has).
    pub(super) fn existing(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
        paths
            .into_iter()
            .filter_map(|path| self.has(&path).map(|has| has.then_some(path)).transpose())
            .collect()
    }

    /// `None` if no regular file is at `path`.
    pub(super) fn size(&self, path: &Path) -> Result<Option<u64>> {
        match self {
            Self::Disk => Ok(path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len())),
            Self::Store(listing) => listing.size(path),
        }
    }

    pub(super) fn has_copy(&self, path: &Path, file: &SideFile) -> Result<bool> {
        if self.size(path)? != Some(file.size()) {
            return Ok(false);
        }
        let found = if let Self::Store(listing) = self { listing.read(path)? } else { fs::read(path)? };
        Ok(found == file.read()?)
    }

    /// A rename would put a file in the place of a pipe or a device.
    pub(super) fn check_replaceable(&self, path: &Path) -> Result<()> {
        if matches!(self, Self::Disk) && path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(error!(InvalidArgument, "this exists, and is not a regular file").in_file(Some(path)));
        }
        Ok(())
    }

    /// The same for every path that leads to one file or folder.
    pub(super) fn canonical(&self, path: &Path) -> Option<PathBuf> {
        if let Self::Disk = self { path.canonicalize().ok() } else { Some(path.to_owned()) }
    }

    pub(super) fn file_id(&self, path: &Path) -> Option<FileId> {
        if let Self::Disk = self { FileId::at(path) } else { Some(FileId::Named(path.to_owned())) }
    }
}
