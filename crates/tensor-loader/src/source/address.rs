use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::late::Late;
use super::{Region, Store};
use crate::context::{Context, FileId};
use crate::{Error, Result};

/// Where a file or a folder may be: in the file system, or in the caller's [`Store`].
#[derive(Clone)]
pub(crate) enum Address {
    Disk(PathBuf),
    Store(Arc<dyn Store>, String),
}

/// A file or a folder within another.
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) address: Address,
    /// `None` for a folder.
    pub(crate) size: Option<u64>,
}

/// The folder that `file` lies in, also if the path is a bare name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Address {
    /// What errors call it.
    pub(crate) fn label(&self) -> PathBuf {
        match self {
            Self::Disk(path) => path.clone(),
            Self::Store(store, path) => store.describe(path).into(),
        }
    }

    /// The caller has checked that `name` stays inside.
    pub(crate) fn join(&self, name: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(name)),
            Self::Store(store, path) if path.is_empty() => Self::Store(store.clone(), name.to_owned()),
            Self::Store(store, path) => {
                Self::Store(store.clone(), format!("{}/{name}", path.trim_end_matches('/')))
            }
        }
    }

    /// Empty if it is no Unicode.
    pub(crate) fn file_name(&self) -> &str {
        match self {
            Self::Disk(path) => path.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
            Self::Store(_, path) => path.rsplit('/').next().unwrap_or_default(),
        }
    }

    pub(crate) fn parent(&self) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(folder_of(path).to_owned()),
            Self::Store(store, path) => {
                Self::Store(store.clone(), path[..path.rfind('/').unwrap_or(0)].to_owned())
            }
        }
    }

    /// A store does not say whether a path is a folder, so there only its spelling can.
    pub(crate) fn is_known_folder(&self) -> bool {
        match self {
            Self::Disk(path) => path.is_dir(),
            Self::Store(_, path) => path.is_empty() || path.ends_with('/'),
        }
    }

    /// Whether opening it as a file may have failed because it is a folder of a store.
    pub(crate) fn may_be_folder_after(&self, error: &Error) -> bool {
        let kind = error.io_error().map(io::Error::kind);
        matches!((self, kind), (Self::Store(..), Some(io::ErrorKind::NotFound | io::ErrorKind::IsADirectory)))
    }

    /// How many files here are worth opening side by side.
    pub(crate) fn concurrency(&self) -> usize {
        if let Self::Store(store, _) = self { store.concurrency() } else { 1 }
    }

    /// The files and folders in it, sorted by name. `None` if the store cannot list.
    ///
    /// Follows symbolic links, of which a model cache is made. One that leads nowhere is left out.
    pub(crate) fn list(&self) -> Result<Option<Vec<Listed>>> {
        let listed = match self {
            Self::Disk(folder) => list_disk(folder),
            Self::Store(store, folder) => store.list(folder.trim_end_matches('/')).map(|entries| {
                let listed = entries.iter().map(|entry| Listed {
                    name: entry.name().to_owned(),
                    address: self.join(entry.name()),
                    size: entry.size(),
                });
                listed.collect()
            }),
        };
        match listed {
            Ok(mut entries) => {
                entries.sort_by(|a, b| a.name.cmp(&b.name));
                Ok(Some(entries))
            }
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => Ok(None),
            Err(cause) => Err(Error::io(cause).in_file(Some(&self.label()))),
        }
    }

    /// As [`open`](Self::open), for a file of `size` bytes. A store is not asked for it until it is read.
    pub(crate) fn open_late(&self, context: &Arc<Context>, size: u64) -> Result<Region> {
        match self {
            Self::Store(store, path) if size > 0 && store.local_copy(path).is_none() => {
                Region::of_source(context, Box::new(Late::new(store, path, size)), Some(self.label()))
            }
            _ => self.open(context),
        }
    }

    pub(crate) fn open(&self, context: &Arc<Context>) -> Result<Region> {
        match self {
            Self::Disk(path) => Region::open(context, path),
            Self::Store(store, path) => match store.local_copy(path) {
                Some(copy) => Region::open(context, &copy),
                None => {
                    let source =
                        store.open(path).map_err(|cause| Error::io(cause).in_file(Some(&self.label())))?;
                    context.note_opened(FileId::Named(self.label()));
                    Region::of_source(context, source, Some(self.label()))
                }
            },
        }
    }
}

fn list_disk(folder: &Path) -> io::Result<Vec<Listed>> {
    let mut entries = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(found) = entry.path().metadata().ok().filter(|found| found.is_file() || found.is_dir()) {
            entries.push(Listed {
                name,
                address: Address::Disk(entry.path()),
                size: found.is_file().then_some(found.len()),
            });
        }
    }
    Ok(entries)
}
