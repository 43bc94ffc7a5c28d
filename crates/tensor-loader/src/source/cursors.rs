//! Reading compressed storages in pieces, each of which goes on where the last one ended.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::at_hand::AtHand;
use super::{Storage, Unpacked};
use crate::threads::lock;
use crate::{Error, Result};

/// How many passes one call keeps under way. Each holds a decoder and a buffer.
const MAX_CURSORS: usize = 8;

/// One pass over a compressed storage.
pub(super) struct Cursor<'p> {
    storage: Arc<Storage>,
    stream: Unpacked<'p>,
    position: u64,
    delivered: u64,
}

impl<'p> Cursor<'p> {
    pub(super) fn new(storage: &Arc<Storage>, stream: Unpacked<'p>) -> Self {
        storage.begin_pass();
        Self { storage: storage.clone(), stream, position: 0, delivered: 0 }
    }

    pub(super) fn read(&mut self, offset: u64, out: &mut [u8]) -> Result<()> {
        let mut skipped = self.stream.by_ref().take(offset - self.position);
        let read = io::copy(&mut skipped, &mut io::sink()).and_then(|_| self.stream.read_exact(out));
        (self.position, self.delivered) = (offset + out.len() as u64, self.delivered + out.len() as u64);
        read.map_err(|cause| self.storage.here(Error::of_stream(cause)))
    }

    /// Inflates the rest, since the checksum of what was read can be compared only at the end.
    pub(super) fn finish(mut self) -> Result<()> {
        io::copy(&mut self.stream, &mut io::sink())
            .map_err(|cause| self.storage.here(Error::of_stream(cause)))?;
        self.storage.end_pass(self.delivered);
        Ok(())
    }
}

/// The passes that one call has under way, the least recently used first.
#[derive(Default)]
pub(crate) struct Cursors(Mutex<Vec<Cursor<'static>>>);

impl Cursors {
    /// Whether a pass can go on to `offset`, or a new one may begin.
    pub(super) fn can_reach(&self, storage: &Storage, offset: u64) -> bool {
        storage.has_passes_left() || lock(&self.0).iter().any(|cursor| Self::leads(cursor, storage, offset))
    }

    fn leads(cursor: &Cursor<'_>, storage: &Storage, offset: u64) -> bool {
        cursor.storage.id() == storage.id() && cursor.position <= offset
    }

    pub(super) fn read(
        &self,
        storage: &Arc<Storage>,
        offset: u64,
        out: &mut [u8],
        at_hand: AtHand<'_>,
    ) -> Result<()> {
        let under_way = {
            let mut cursors = lock(&self.0);
            cursors
                .iter()
                .rposition(|cursor| Self::leads(cursor, storage, offset))
                .map(|found| cursors.remove(found))
        };
        let mut cursor = match under_way {
            Some(cursor) => cursor,
            None => Cursor::new(storage, storage.own_stream(at_hand)?),
        };
        cursor.read(offset, out)?;
        if cursor.position == storage.len() {
            return cursor.finish();
        }
        let oldest = {
            let mut cursors = lock(&self.0);
            cursors.push(cursor);
            (cursors.len() > MAX_CURSORS).then(|| cursors.remove(0))
        };
        oldest.map_or(Ok(()), Cursor::finish)
    }

    /// Checks the storages that were read only in part.
    pub(crate) fn finish(&self) -> Result<()> {
        std::mem::take(&mut *lock(&self.0)).into_iter().try_for_each(Cursor::finish)
    }
}
