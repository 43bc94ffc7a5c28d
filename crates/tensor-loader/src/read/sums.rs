//! Checks the CRCs of the storages that a call reads whole, from the pieces in which they arrive, in any order.
//!
//! A slice is left unchecked, because checking it would mean reading the rest of its storage.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::Result;
use crate::offsets::{FileRange, capped};
use crate::source::{Fetched, PAGE, Storage, Sum};
use crate::threads::lock;
use crate::view::View;

/// The storages that are read in several pieces, by their id.
#[derive(Default)]
pub(super) struct Sums(Mutex<HashMap<u64, Pieces>>);

struct Pieces {
    storage: Arc<Storage>,
    /// How many of its bytes the call will read. Those that two tensors share count twice.
    expected: u64,
    /// Whether it is a whole file within an archive, whose headers no tensor covers.
    is_file: bool,
    /// The end and the sum of each piece so far, by its start. Pieces that meet are joined; they may overlap.
    sums: BTreeMap<u64, (u64, Sum)>,
}

impl Sums {
    /// Announces that `len` more bytes of `storage` will be read. All are announced before any is read, but for
    /// a storage that comes in one piece, which needs no announcing.
    pub(super) fn expect(&self, storage: &Arc<Storage>, len: u64) {
        let Some((checked, _)) = storage.checked_by() else { return };
        let is_file = checked.id() != storage.id();
        let new = || Pieces { storage: checked.clone(), expected: 0, is_file, sums: BTreeMap::new() };
        let mut all = lock(&self.0);
        let pieces = all.entry(checked.id()).or_insert_with(new);
        pieces.expected = pieces.expected.saturating_add(len);
    }

    /// Whether the sum of `range` is needed.
    pub(super) fn wants(&self, storage: &Arc<Storage>, range: &Range<u64>) -> bool {
        let is_read_whole = |pieces: &Pieces| pieces.counts_as_whole(pieces.expected);
        in_checked(storage, range).is_some_and(|(storage, range)| {
            storage.is_whole(&range) || lock(&self.0).get(&storage.id()).is_some_and(is_read_whole)
        })
    }

    /// Takes the `sum` of a `range` that it [`wants`](Self::wants), and checks the storage if that completes it.
    pub(super) fn add(
        &self,
        storage: &Arc<Storage>,
        range: Range<u64>,
        sum: Sum,
        fetched: &Fetched<'_>,
    ) -> Result<()> {
        let Some((storage, range)) = in_checked(storage, &range) else { return Ok(()) };
        let whole = if storage.is_whole(&range) {
            Some((range.start, sum))
        } else {
            lock(&self.0).get_mut(&storage.id()).and_then(|pieces| pieces.add(range, sum))
        };
        whole.map_or(Ok(()), |(start, sum)| fetched.check_crc(storage, start, sum))
    }

    /// Adds all that filling `window` reads.
    pub(super) fn add_inputs(
        &self,
        view: &View,
        window: &[Range<usize>],
        fetched: &Fetched<'_>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        view.inputs(window, &mut |storage, range| {
            if outcome.is_ok() && self.wants(storage, &range) {
                let mut sum = storage.new_sum();
                let summed = fetched.bytes(storage, range.clone()).map(|bytes| sum.update(&bytes));
                outcome = summed.and_then(|()| self.add(storage, range, sum, fetched));
            }
        })?;
        outcome
    }

    /// Checks the storages whose pieces overlap, or leave only padding out. After a failure it can be called again.
    pub(super) fn finish(&self) -> Result<()> {
        let known = lock(&self.0);
        let mut all = Vec::from_iter(&*known);
        all.sort_unstable_by_key(|(id, _)| **id);
        all.iter()
            .filter(|(_, pieces)| pieces.storage.awaits_crc() && pieces.counts_as_whole(pieces.covered()))
            .try_for_each(|(_, pieces)| pieces.check())
    }
}

/// The storage whose CRC covers `range` of `storage`, and that range within it.
fn in_checked<'s>(storage: &'s Arc<Storage>, range: &Range<u64>) -> Option<(&'s Arc<Storage>, Range<u64>)> {
    let (checked, start) = storage.checked_by().filter(|_| !range.is_empty())?;
    Some((checked, range.shifted(start)))
}

impl Pieces {
    /// Whether so many bytes leave out no more than a header and some padding, such as a flat buffer ends with.
    fn counts_as_whole(&self, bytes: u64) -> bool {
        let len = self.storage.len() - self.storage.preamble();
        let slack = if self.is_file { (len / 16).max(PAGE as u64) } else { (len / 64).min(PAGE as u64 - 1) };
        bytes > 0 && len.saturating_sub(bytes) <= slack
    }

    /// Gives the start and the sum of the joined piece, once that is the whole storage.
    fn add(&mut self, Range { mut start, mut end }: Range<u64>, mut sum: Sum) -> Option<(u64, Sum)> {
        if let Some((&earlier, (earlier_end, earlier_sum))) = self.sums.range(..=start).next_back() {
            if *earlier_end >= end {
                return None;
            }
            if *earlier_end == start {
                let later = std::mem::replace(&mut sum, earlier_sum.clone());
                sum.combine(&later);
                start = earlier;
            }
        }
        if let Some((later_end, later)) = self.sums.remove(&end) {
            sum.combine(&later);
            end = later_end;
        }
        self.sums.insert(start, (end, sum.clone()));
        self.storage.is_whole(&(start..end)).then_some((start, sum))
    }

    /// How many bytes lie in at least one piece.
    fn covered(&self) -> u64 {
        let mut reach = 0;
        let new_bytes = self.sums.iter().map(|(&start, &(end, _))| {
            let from = start.max(reach);
            reach = reach.max(end);
            end.saturating_sub(from)
        });
        new_bytes.sum()
    }

    /// Joins the pieces, and reads what lies between them.
    fn check(&self) -> Result<()> {
        let (mut sum, mut at, mut gap) = (self.storage.new_sum(), 0, Vec::new());
        while at < self.storage.len() {
            match self.sums.range(at..).next() {
                Some((&start, (end, piece))) if start == at => {
                    sum.combine(piece);
                    at = *end;
                }
                next => {
                    let end = next.map_or(self.storage.len(), |(&start, _)| start);
                    gap.resize(capped(end - at).min(4 << 20), 0);
                    Fetched::default().copy(&self.storage, at, &mut gap)?;
                    sum.update(&gap);
                    at += gap.len() as u64;
                }
            }
        }
        self.storage.check_crc(sum.finalize())
    }
}
