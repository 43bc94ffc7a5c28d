use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::context::Context;
use crate::source::memory::zeroed_vec;
use crate::source::{Region, Storage};
use crate::{Error, Limit, Result};

/// A file that came with the weights, such as a configuration or a tokenizer. It is read on request.
#[derive(Clone)]
pub struct SideFile {
    context: Arc<Context>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Disk { path: PathBuf, size: u64 },
    Archive(Arc<Storage>),
}

impl SideFile {
    pub(crate) fn on_disk(context: &Arc<Context>, path: PathBuf) -> Self {
        // A file that cannot be asked for its size says why when it is read.
        let size = path.metadata().map_or(0, |metadata| metadata.len());
        Self { context: context.clone(), place: Place::Disk { path, size } }
    }

    pub(crate) fn in_archive(context: &Arc<Context>, storage: Arc<Storage>) -> Self {
        Self { context: context.clone(), place: Place::Archive(storage) }
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn storage(&self) -> Result<Arc<Storage>> {
        match &self.place {
            Place::Disk { path, .. } => Region::open(&self.context, path).map(Storage::new),
            Place::Archive(storage) => Ok(storage.clone()),
        }
    }

    /// `None` for a member of an archive.
    pub(crate) fn disk_path(&self) -> Option<&Path> {
        if let Place::Disk { path, .. } = &self.place { Some(path) } else { None }
    }

    /// Its first `len` bytes, or all if it has fewer.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        match &self.place {
            Place::Disk { path, .. } => File::open(path)
                .and_then(|file| file.take(len as u64).read_to_end(&mut head))
                .map_err(|cause| Error::io(cause).in_file(Some(path)))?,
            Place::Archive(storage) => {
                storage.reader()?.take(len as u64).read_to_end(&mut head).map_err(Error::malformed)?
            }
        };
        Ok(head)
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        match &self.place {
            Place::Disk { size, .. } => *size,
            Place::Archive(storage) => storage.len() as u64,
        }
    }

    /// Its contents.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is damaged, or inflates beyond [`Limit::Expansion`].
    pub fn read(&self) -> Result<Vec<u8>> {
        let storage = match &self.place {
            // A context of its own, or each read would raise the limits of the weights.
            Place::Disk { path, .. } => {
                Storage::new(Region::open(&Context::new(None, &self.context.options), path)?)
            }
            Place::Archive(storage) => {
                self.context.check(Limit::Expansion, self.size())?;
                storage.clone()
            }
        };
        let mut bytes = zeroed_vec(storage.len())?;
        storage.read(0, &mut bytes).map(|()| bytes)
    }
}

impl fmt::Debug for SideFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SideFile").field("size", &self.size()).finish_non_exhaustive()
    }
}
