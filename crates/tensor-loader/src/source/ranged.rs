//! The caller's [`Source`], read by range. Headers are fetched with their surroundings and kept, to save requests.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::Source;
use super::memory::zeroed_vec;
use crate::error::{bail, try_all};
use crate::offsets::{FileRange, capped, join_near};
use crate::threads::lock;
use crate::{Error, Result};

/// A longer range is cut, so that its parts travel side by side.
pub(crate) const REQUEST: usize = 4 << 20;
/// What is fetched at once at the start of a file, and at least at its end. Unit tests fetch no more than they must.
pub(super) const EDGE: u64 = if cfg!(test) { 16 } else { 64 << 10 };
/// What is fetched beyond a header in the middle of a file.
pub(super) const LOOK_AHEAD: u64 = if cfg!(test) { 1 } else { 4 << 10 };
/// A longer range is data and no header, so it is not cached.
const LONGEST_KEPT: u64 = 16 << 20;

/// Says whether the result of a read is no longer wanted.
pub(crate) type IsStopped<'s> = &'s (dyn Fn() -> bool + Sync);

/// Consecutive bytes of the file, which the cache shares with whoever asked for them.
#[derive(Clone)]
pub(super) struct SharedBytes(Arc<Vec<u8>>);

impl SharedBytes {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) struct Ranged {
    source: Box<dyn Source>,
    len: u64,
    /// The cached ranges by their start. No range lies wholly within another.
    kept: Mutex<BTreeMap<u64, SharedBytes>>,
}

impl Ranged {
    pub(super) fn new(source: Box<dyn Source>) -> Result<Self> {
        let len = source.len();
        // As no file can have more, sums of offsets need no checks.
        if i64::try_from(len).is_err() {
            bail!(Unsupported, "its {len} bytes are more than a file can have");
        }
        Ok(Self { source, len, kept: Mutex::default() })
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// The kept part that reaches furthest from `offset`, and where it starts.
    fn kept_at(&self, offset: u64) -> Option<(u64, SharedBytes)> {
        let kept = lock(&self.kept);
        let (&start, part) = kept.range(..=offset).next_back()?;
        (offset < start + part.len()).then(|| (start, part.clone()))
    }

    fn kept_around(&self, range: &Range<u64>) -> Option<(u64, SharedBytes)> {
        self.kept_at(range.start).filter(|(start, part)| range.end <= start + part.len())
    }

    /// A part that covers `range`, and where it starts.
    pub(super) fn load(&self, range: Range<u64>) -> Result<(u64, SharedBytes)> {
        if range.is_empty() {
            return Ok((range.start, SharedBytes(Arc::default())));
        }
        if let Some(found) = self.kept_around(&range) {
            return Ok(found);
        }
        // A zip's directory lies at the end, and grows with the file.
        let tail = self.len.saturating_sub(EDGE.max(self.len / 4096).min(REQUEST as u64));
        let start = if range.end == self.len { range.start.min(tail) } else { range.start };
        let end = (range.end + LOOK_AHEAD).max(EDGE).min(self.len);
        let mut bytes = zeroed_vec(capped(end - start))?;
        self.read([(start, &mut *bytes)].into_iter(), &|| false)?;
        let part = SharedBytes(Arc::new(bytes));
        if end - start <= LONGEST_KEPT {
            self.insert(start, part.clone());
        }
        Ok((start, part))
    }

    /// Fetches `ranges` together, joining near ones, for later calls of [`load`](Self::load).
    pub(super) fn keep(&self, mut ranges: Vec<Range<u64>>) -> Result<()> {
        ranges.retain(|range| !range.is_empty() && self.kept_around(range).is_none());
        // What lies between headers is data, of which a listing should fetch little.
        let gap = (self.source.join_gap() as u64).min(4 * LOOK_AHEAD);
        join_near(&mut ranges, gap);
        let mut parts: Vec<Vec<u8>> =
            ranges.iter().map(|range| zeroed_vec(capped(range.size()))).collect::<Result<_>>()?;
        self.read(ranges.iter().zip(&mut parts).map(|(range, part)| (range.start, &mut **part)), &|| false)?;
        ranges
            .iter()
            .zip(parts)
            .for_each(|(range, part)| self.insert(range.start, SharedBytes(Arc::new(part))));
        Ok(())
    }

    fn insert(&self, start: u64, part: SharedBytes) {
        let (mut kept, end) = (lock(&self.kept), start + part.len());
        let end_of = |(start, part): (&u64, &SharedBytes)| start + part.len();
        if kept.range(..=start).next_back().is_some_and(|before| end_of(before) >= end) {
            return;
        }
        while let Some((&within, _)) = kept.range(start..).next().filter(|next| end_of(*next) <= end) {
            kept.remove(&within);
        }
        kept.insert(start, part);
    }

    /// Fills each buffer, from what is kept as far as that goes.
    pub(super) fn read<'o>(
        &self,
        ranges: impl Iterator<Item = (u64, &'o mut [u8])>,
        is_stopped: IsStopped<'_>,
    ) -> Result<()> {
        let mut requests = Vec::new();
        for (mut offset, mut out) in ranges {
            while let Some((start, part)) = self.kept_at(offset).filter(|_| !out.is_empty()) {
                let known = &part.0[capped(offset - start)..];
                let filled;
                (filled, out) = out.split_at_mut(known.len().min(out.len()));
                filled.copy_from_slice(&known[..filled.len()]);
                offset += filled.len() as u64;
            }
            let step = out.len().div_ceil(out.len().div_ceil(REQUEST).max(1)).max(1);
            requests.extend((offset..).step_by(step).zip(out.chunks_mut(step)));
        }
        // Enough to keep every connection busy, and few enough that a source may start them all at once.
        let per_call = self.source.concurrency().max(16);
        let calls = requests.chunks_mut(per_call);
        try_all(calls.map(|call| self.source.read_until(call, is_stopped).map_err(Error::of_source)))
            .map(drop)
    }
}
