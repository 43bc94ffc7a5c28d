use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::context::Context;
use crate::offsets::capped;
use crate::source::memory::zeroed_vec;
use crate::source::{Address, Fetched, Region, Storage, Version};
use crate::{Error, Limit, Result};

/// A file that came with the weights, such as a configuration or a tokenizer. It is read on request.
#[derive(Clone)]
pub struct SideFile {
    context: Arc<Context>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Unopened {
        address: Address,
        size: u64,
        /// Of a file on the disk, as it was when the weights were opened.
        version: Option<Version>,
    },
    /// With its address, unless it is a member of an archive.
    Open(Arc<Storage>, Option<Address>),
    /// Asking a store for it has failed, so that neither its size nor its presence is known.
    Unreachable(Error),
}

impl SideFile {
    pub(crate) fn at(context: &Arc<Context>, address: Address, size: u64) -> Self {
        let version = match &address {
            Address::Disk(path) => path.metadata().ok().map(|found| Version::new(path, &found)),
            Address::Store(..) => None,
        };
        Self { context: context.clone(), place: Place::Unopened { address, size, version } }
    }

    pub(super) fn of_storage(context: &Arc<Context>, storage: Arc<Storage>) -> Self {
        Self { context: context.clone(), place: Place::Open(storage, None) }
    }

    pub(super) fn unreachable(context: &Arc<Context>, cause: Error) -> Self {
        Self { context: context.clone(), place: Place::Unreachable(cause) }
    }

    /// One that a step has made.
    #[cfg_attr(not(feature = "gguf"), allow(dead_code))]
    pub(crate) fn of_bytes(context: &Arc<Context>, bytes: Vec<u8>) -> Self {
        Self::of_storage(context, Storage::new(Region::given(&Context::new(None, &context.options), bytes)))
    }

    /// The same file, now that it is open.
    pub(super) fn opened_as(&self, storage: Arc<Storage>) -> Self {
        Self { context: self.context.clone(), place: Place::Open(storage, self.address().cloned()) }
    }

    /// The same file after an edit. Its bytes are in a context of their own, so they raise no limit of the weights.
    pub(crate) fn with_contents(&self, bytes: Vec<u8>) -> Self {
        self.opened_as(Storage::new(Region::given(&Context::new(None, &self.context.options), bytes)))
    }

    /// `None` for a member of an archive.
    pub(crate) fn address(&self) -> Option<&Address> {
        match &self.place {
            Place::Unopened { address, .. } => Some(address),
            Place::Open(_, address) => address.as_ref(),
            Place::Unreachable(_) => None,
        }
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(crate) fn storage(&self) -> Result<Arc<Storage>> {
        self.storage_in(&self.context)
    }

    /// As [`storage`](Self::storage), but a store is not asked for the file until it is read.
    pub(super) fn late_storage(&self) -> Result<Arc<Storage>> {
        match &self.place {
            Place::Unopened { address: address @ Address::Store(..), size, .. } => {
                address.open_late(&self.context, *size).map(Storage::new)
            }
            _ => self.storage(),
        }
    }

    fn storage_in(&self, context: &Arc<Context>) -> Result<Arc<Storage>> {
        match &self.place {
            Place::Unopened { address, .. } => {
                let file = address.open(context)?;
                self.require_unchanged().map(|()| Storage::new(file))
            }
            Place::Open(storage, _) => Ok(storage.clone()),
            Place::Unreachable(cause) => Err(cause.clone()),
        }
    }

    /// A file that has been written to or replaced may no longer belong with the weights.
    fn require_unchanged(&self) -> Result<()> {
        let Place::Unopened { address: Address::Disk(path), version: Some(version), .. } = &self.place else {
            return Ok(());
        };
        let checked = path.metadata().and_then(|found| version.check_at(path, &found));
        checked.map_err(|cause| Error::io(cause).in_file(Some(path)))
    }

    /// Opened in a context of its own, or each read would raise the limits of the weights.
    pub(super) fn storage_apart(&self) -> Result<Arc<Storage>> {
        self.storage_in(&Context::new(None, &self.context.options))
    }

    /// `None` for a member of an archive or of a store.
    pub(crate) fn disk_path(&self) -> Option<&Path> {
        if let Some(Address::Disk(path)) = self.address() { Some(path) } else { None }
    }

    /// Its first `len` bytes, or all if it has fewer.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        match self.disk_path() {
            // Opening it as an input could mean reading all of it.
            Some(path) => File::open(path)
                .and_then(|file| file.take(len as u64).read_to_end(&mut head))
                .map_err(|cause| Error::io(cause).in_file(Some(path)))?,
            None => self
                .storage_apart()?
                .reader()?
                .take(len as u64)
                .read_to_end(&mut head)
                .map_err(Error::of_stream)?,
        };
        self.require_unchanged().map(|()| head)
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        match &self.place {
            Place::Unopened { size, .. } => *size,
            Place::Open(storage, _) => storage.len(),
            Place::Unreachable(_) => 0,
        }
    }

    /// Its contents.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is damaged, has changed since the weights were opened, or inflates beyond
    /// [`Limit::Expansion`].
    pub fn read(&self) -> Result<Vec<u8>> {
        let storage = self.storage_apart()?;
        storage.frame().context().check(Limit::Expansion, storage.len())?;
        let mut bytes = zeroed_vec(capped(storage.len()))?;
        Fetched::default().copy(&storage, 0, &mut bytes).map(|()| bytes)
    }
}

impl fmt::Debug for SideFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SideFile").field("size", &self.size()).finish_non_exhaustive()
    }
}
