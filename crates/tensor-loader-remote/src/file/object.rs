//! The requests for one file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use http::StatusCode;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore, ObjectStoreExt};

use crate::net::{Fault, Shortcut};

/// Opening asks for this much, which costs no more time than asking for the size, and holds most headers.
pub(super) const HEAD: u64 = 64 << 10;

pub(super) struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    shortcut: Shortcut,
}

impl Object {
    pub(super) fn new(store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { store, path, shortcut: Shortcut::default() }
    }

    pub(super) async fn get(&self, range: Range<u64>) -> Result<GetResult, Fault> {
        let mut options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        options.extensions.insert(self.shortcut.clone());
        Ok(self.store.get_opts(&self.path, options).await?)
    }

    /// The first bytes, or `None` if there are none: no range fits an empty file.
    pub(super) async fn start(&self) -> Result<Option<GetResult>, Fault> {
        match self.get(0..HEAD).await {
            Err(Fault::Refused(refusal)) if refusal.status == StatusCode::RANGE_NOT_SATISFIABLE => Ok(None),
            // A caller's own store has its own way to say so.
            Err(fault @ Fault::Other(io::ErrorKind::Other, _)) => self
                .store
                .head(&self.path)
                .await
                .is_ok_and(|meta| meta.size == 0)
                .then_some(None)
                .ok_or(fault),
            answer => answer.map(Some),
        }
    }
}
