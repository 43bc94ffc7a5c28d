//! Checks the CRCs of storages from the pieces in which they are read, in any order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crc32fast::Hasher;
use foldhash::HashMap;

use crate::Result;
use crate::source::{Fetched, Storage};
use crate::threads::lock;

/// A shorter piece is not worth remembering: it is read again at the end.
const SHORTEST_PIECE: usize = 32 << 10;

/// A storage that was read in part, and the end and the sum of each piece by its start.
struct Partial {
    storage: Arc<Storage>,
    pieces: BTreeMap<usize, (usize, Hasher)>,
}

#[derive(Default)]
pub(super) struct Sums(Mutex<HashMap<u64, Partial>>);

impl Sums {
    /// Notes that `range` of `storage` was read. Its `bytes` are given if they are still at hand.
    pub(super) fn add(
        &self,
        storage: &Arc<Storage>,
        range: Range<usize>,
        bytes: Option<&[u8]>,
    ) -> Result<()> {
        if !storage.awaits_crc() || !storage.frame().context().options.verify_reads {
            return Ok(());
        }
        let is_whole = range.len() == storage.len();
        let sum = bytes.filter(|_| is_whole || range.len() >= SHORTEST_PIECE).map(|bytes| {
            let mut sum = Hasher::new();
            sum.update(bytes);
            sum
        });
        if let Some(sum) = sum.clone().filter(|_| is_whole) {
            return storage.check_crc(sum.finalize());
        }
        let mut partials = lock(&self.0);
        let partial = partials
            .entry(storage.id())
            .or_insert_with(|| Partial { storage: storage.clone(), pieces: BTreeMap::new() });
        partial.pieces.extend(sum.map(|sum| (range.start, (range.end, sum))));
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<()> {
        let mut partials: Vec<_> = lock(&self.0).drain().collect();
        partials.sort_unstable_by_key(|(id, _)| *id);
        partials
            .iter()
            .filter(|(_, partial)| partial.storage.awaits_crc())
            .try_for_each(|(_, partial)| partial.check())
    }
}

impl Partial {
    /// Joins the pieces, and reads what lies between them.
    fn check(&self) -> Result<()> {
        let (mut sum, mut at, mut gap) = (Hasher::new(), 0, Vec::new());
        while at < self.storage.len() {
            match self.pieces.range(at..).next() {
                Some((&start, (end, piece))) if start == at => {
                    sum.combine(piece);
                    at = *end;
                }
                next => {
                    let end = next.map_or(self.storage.len(), |(&start, _)| start);
                    gap.resize((end - at).min(16 << 20), 0);
                    Fetched { avoids_maps: true, ..Fetched::default() }.copy(&self.storage, at, &mut gap)?;
                    sum.update(&gap);
                    at += gap.len();
                }
            }
        }
        self.storage.check_crc(sum.finalize())
    }
}
