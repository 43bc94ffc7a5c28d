//! Which files belong to the model, and so are neither side files nor left out.

use std::sync::Arc;

use super::{Folder, Listing};
use crate::Result;
use crate::error::error;
use crate::source::{Region, Storage};
use crate::threads::lock;

impl Folder<'_> {
    /// The same folder, in which nothing counts as [reached](Self::has_reached) yet.
    pub(crate) fn afresh(&self) -> Self {
        let mut fresh = self.around("");
        if let Listing::Files { home: Some(home), .. } = &mut fresh.listing {
            home.reached = Arc::default();
        }
        fresh
    }

    /// Whether the file was opened, here or through a folder [`around`](Self::around) another file.
    pub(crate) fn has_reached(&self, name: &str) -> bool {
        self.home().is_some_and(|home| lock(&home.reached).contains(&[&self.prefix, name].concat()))
    }

    /// Counts the files that were [reached](Self::has_reached) as opened here.
    pub(crate) fn dismiss_reached(&mut self) {
        let reached: Vec<_> =
            self.names().filter(|(_, name)| self.has_reached(name)).map(|(at, _)| at).collect();
        self.dismissed.extend(reached);
    }

    pub(super) fn note_opened(&mut self, position: usize, storage: Arc<Storage>) -> Arc<Storage> {
        if let Listing::Files { files, home: Some(home) } = &self.listing {
            lock(&home.reached).extend(files.get_index(position).map(|(name, _)| name.clone()));
        }
        self.slot(position).insert(storage).clone()
    }

    /// Opens a file only to look at it, so that it raises no limit.
    pub(crate) fn region_apart(&self, name: &str) -> Result<Region> {
        let file = self.around("").get(name)?.ok_or_else(|| error!(Malformed, "{name:?} is missing"))?;
        file.storage_apart()?.as_file()
    }

    /// As [`open`](Self::open), for a file that listing need not look into. A store is asked for it when it is read.
    #[cfg_attr(not(feature = "orbax"), allow(dead_code))]
    pub(crate) fn open_data(&mut self, name: &str) -> Result<Arc<Storage>> {
        match self.position(&[name]) {
            Some(position) if self.home().is_some() && self.slot(position).is_none() => {
                let storage = self.file(position)?.late_storage()?;
                Ok(self.note_opened(position, storage))
            }
            _ => self.open(&[name]),
        }
    }

    /// Asks side by side for those of `names` whose size [`open_data`](Self::open_data) would have to ask for in turn.
    #[cfg(any(feature = "onnx", feature = "tensorflow"))]
    pub(crate) fn expect_data<'n>(&mut self, names: impl Iterator<Item = &'n str> + Clone) -> Result<()> {
        let is_listed = self.is_listed();
        self.open_ahead(names.filter(|name| !is_listed || name.contains('/')))
    }

    /// Counts files, and the [`subfolders`](Self::subfolders), as opened if their names say so.
    #[cfg_attr(not(feature = "orbax"), allow(dead_code))]
    pub(crate) fn dismiss_where(&mut self, is_used: impl Fn(&str) -> bool) {
        let files: Vec<_> =
            self.names().filter(|(_, name)| is_used(name)).map(|(position, _)| position).collect();
        self.dismissed.extend(files);
        // Within a subfolder, the model is that subfolder.
        let within = self.prefix.split('/').next().filter(|top| !top.is_empty());
        let folders =
            self.subfolders().iter().filter(|name| within.map_or_else(|| is_used(name), |top| top == *name));
        self.dismissed_folders.extend(folders.cloned().collect::<Vec<_>>());
    }

    pub(crate) fn is_dismissed(&self, subfolder: &str) -> bool {
        self.dismissed_folders.contains(subfolder)
    }
}
