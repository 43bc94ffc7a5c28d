//! A file of a store whose size is known from a listing, and that is opened when it is first read.

use std::io;
use std::sync::{Arc, Mutex};

use super::{Source, Store};
use crate::threads::lock;

/// Opening a file is a request, so a store is far away, where a gap is cheaper than another request.
const JOIN_GAP: usize = 64 << 10;

pub(super) struct Late {
    store: Arc<dyn Store>,
    path: String,
    len: u64,
    source: Mutex<Option<Arc<dyn Source>>>,
}

impl Late {
    pub(super) fn new(store: &Arc<dyn Store>, path: &str, len: u64) -> Self {
        Self { store: store.clone(), path: path.to_owned(), len, source: Mutex::default() }
    }

    fn source(&self) -> io::Result<Arc<dyn Source>> {
        let mut slot = lock(&self.source);
        if let Some(source) = &*slot {
            return Ok(source.clone());
        }
        let source = self.store.open(&self.path)?;
        if source.len() != self.len {
            let (listed, now) = (self.len, source.len());
            return Err(io::Error::other(format!(
                "the file has changed: it had {listed} bytes, and now has {now}"
            )));
        }
        Ok(slot.insert(source.into()).clone())
    }
}

impl Source for Late {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        self.source()?.read(ranges)
    }

    fn read_until(
        &self,
        ranges: &mut [(u64, &mut [u8])],
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> io::Result<()> {
        self.source()?.read_until(ranges, is_stopped)
    }

    fn concurrency(&self) -> usize {
        self.store.concurrency()
    }

    fn join_gap(&self) -> usize {
        JOIN_GAP
    }
}
