//! One remote file as a `Source`.

mod download;
mod ranged;

use std::sync::Arc;

use http::StatusCode;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore, ObjectStoreExt};
use tensor_loader::Source;
use tokio::time::timeout;

use self::download::Download;
use self::ranged::Ranged;
use crate::net::{Fault, Link, Shortcut};

/// Opening asks for this much, which costs no more time than asking for the size, and holds most headers.
const HEAD: u64 = 64 << 10;

struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    shortcut: Shortcut,
}

impl Object {
    async fn get(&self, range: std::ops::Range<u64>) -> Result<GetResult, Fault> {
        let mut options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        options.extensions.insert(self.shortcut.clone());
        Ok(self.store.get_opts(&self.path, options).await?)
    }

    /// The first bytes, or `None` if there are none: no range fits an empty file.
    async fn start(&self) -> Result<Option<GetResult>, Fault> {
        match self.get(0..HEAD).await {
            Err(Fault::Refused(refusal)) if refusal.status == StatusCode::RANGE_NOT_SATISFIABLE => Ok(None),
            // A caller's own store has its own way to say so.
            Err(fault @ Fault::Other(std::io::ErrorKind::Other, _)) => self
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

pub(crate) fn open(
    link: &Arc<Link>,
    store: Arc<dyn ObjectStore>,
    path: Path,
) -> Result<Box<dyn Source>, Fault> {
    let object = Object { store, path, shortcut: Shortcut::default() };
    let longest = link.patience.total() + link.patience.slow_start();
    link.wait(link.in_turn(async {
        Ok::<Box<dyn Source>, _>(match timeout(longest, object.start()).await? {
            Ok(Some(start)) => Box::new(Ranged::new(link.clone(), object, start).await?),
            Ok(None) => Box::new(Download::empty()),
            Err(fault) => Box::new(Download::after(fault, &object, link.patience).await?),
        })
    }))
}
