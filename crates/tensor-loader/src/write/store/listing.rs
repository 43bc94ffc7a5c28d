//! What a store holds, as one plan sees it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::WritableStore;
use crate::context::Context;
use crate::error::error;
use crate::source::Address;
use crate::threads::lock;
use crate::{Error, Result};

/// The names in a folder, with the size of each that is a file.
type Entries = Arc<BTreeMap<String, Option<u64>>>;

/// Paths here are the store's own description of its root, such as `s3://bucket/`, joined with a path in it. So they
/// read well in messages, and equal those of a model that was opened from there.
pub(in crate::write) struct Listing {
    pub(super) store: Arc<dyn WritableStore>,
    root: PathBuf,
    folders: Mutex<HashMap<String, Entries>>,
}

impl Listing {
    pub(in crate::write) fn new(store: Arc<dyn WritableStore>) -> Self {
        Self { root: store.describe("").into(), store, folders: Mutex::default() }
    }

    /// `given` is a path within the store.
    pub(in crate::write) fn path_of(&self, given: &Path) -> Result<PathBuf> {
        let path = self.root.join(given);
        self.key_of(&path).map(|_| path)
    }

    pub(super) fn key_of(&self, path: &Path) -> Result<String> {
        let name = |part| if let Component::Normal(name) = part { name.to_str() } else { None };
        let names =
            path.strip_prefix(&self.root).ok().and_then(|inner| inner.components().map(name).collect());
        names.map(|names: Vec<_>| names.join("/")).ok_or_else(|| {
            error!(InvalidArgument, "a path in a store is relative, in Unicode, and without `..`")
                .in_file(Some(path))
        })
    }

    pub(in crate::write) fn entries(&self, folder: &Path) -> Result<Entries> {
        let key = self.key_of(folder)?;
        if let Some(known) = lock(&self.folders).get(&key) {
            return Ok(known.clone());
        }
        let mut listed = match self.store.list(&key) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(|cause| Error::io(cause).in_file(Some(folder)))?,
        };
        // A store can have a file and a folder of one name, and the file is the one that matters.
        listed.sort_by_key(|entry| entry.size().is_some());
        let entries: Entries =
            Arc::new(listed.iter().map(|entry| (entry.name().into(), entry.size())).collect());
        lock(&self.folders).insert(key, entries.clone());
        Ok(entries)
    }

    /// `None` if no file is at `path`.
    pub(in crate::write) fn size(&self, path: &Path) -> Result<Option<u64>> {
        let name = path.file_name().and_then(|name| name.to_str());
        let Some((folder, name)) = path.parent().zip(name) else { return Ok(None) };
        Ok(self.entries(folder)?.get(name).copied().flatten())
    }

    pub(in crate::write) fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let address = Address::Store(self.store.clone(), self.key_of(path)?);
        Ok(address.open(&Arc::<Context>::default())?.load()?.to_vec())
    }

    /// The next question goes to the store again.
    pub(super) fn forget(&self) {
        lock(&self.folders).clear();
    }
}
