//! The caller's [`Source`], read by range. Headers are fetched with their surroundings and kept, to save requests.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::Source;
use super::memory::zeroed_vec;
use crate::error::bail;
use crate::threads::lock;
use crate::{Error, Result};

/// A longer range is cut, so that its parts travel side by side.
pub(crate) const REQUEST: usize = 4 << 20;
/// What is fetched at once at the start of a file, and at least at its end.
pub(super) const EDGE: usize = 64 << 10;
/// What is fetched beyond a header in the middle of a file.
pub(super) const LOOK_AHEAD: usize = 4 << 10;
/// A longer range is data and no header, so it is not cached.
const LONGEST_KEPT: usize = 16 << 20;

/// Says whether the result of a read is no longer wanted.
pub(crate) type IsStopped<'s> = &'s (dyn Fn() -> bool + Sync);

/// Consecutive bytes of the file, which the cache shares with whoever asked for them.
#[derive(Clone)]
pub(super) struct SharedBytes(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) struct Ranged {
    source: Box<dyn Source>,
    len: usize,
    /// The cached ranges by their start. No range lies wholly within another.
    kept: Mutex<BTreeMap<usize, SharedBytes>>,
}

impl Ranged {
    pub(super) fn new(source: Box<dyn Source>) -> Result<Self> {
        let Ok(len) = isize::try_from(source.len()) else {
            bail!(Unsupported, "its {} bytes are too many for this platform", source.len());
        };
        Ok(Self { source, len: len as usize, kept: Mutex::default() })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// The kept part that reaches furthest from `offset`, and where it starts.
    fn kept_at(&self, offset: usize) -> Option<(usize, SharedBytes)> {
        let kept = lock(&self.kept);
        let (&start, part) = kept.range(..=offset).next_back()?;
        (offset < start + part.0.len()).then(|| (start, part.clone()))
    }

    fn kept_around(&self, range: &Range<usize>) -> Option<(usize, SharedBytes)> {
        self.kept_at(range.start).filter(|(start, part)| range.end <= start + part.0.len())
    }

    /// A part that covers `range`, and where it starts.
    pub(super) fn load(&self, range: Range<usize>) -> Result<(usize, SharedBytes)> {
        if range.is_empty() {
            return Ok((range.start, SharedBytes(Arc::default())));
        }
        if let Some(found) = self.kept_around(&range) {
            return Ok(found);
        }
        // A zip's directory lies at the end, and grows with the file.
        let tail = self.len.saturating_sub(EDGE.max(self.len / 4096).min(REQUEST));
        let start = if range.end == self.len { range.start.min(tail) } else { range.start };
        let end = (range.end + LOOK_AHEAD).max(EDGE).min(self.len);
        let mut bytes = zeroed_vec(end - start)?;
        self.read([(start, &mut *bytes)].into_iter(), &|| false)?;
        let part = SharedBytes(Arc::new(bytes));
        if end - start <= LONGEST_KEPT {
            self.insert(start, part.clone());
        }
        Ok((start, part))
    }

    /// Fetches `ranges` together, joining near ones, for later calls of [`load`](Self::load).
    pub(super) fn keep(&self, mut ranges: Vec<Range<usize>>) -> Result<()> {
        ranges.retain(|range| !range.is_empty() && self.kept_around(range).is_none());
        ranges.sort_unstable_by_key(|range| range.start);
        // What lies between headers is data, of which a listing should fetch little.
        let gap = self.source.join_gap().min(4 * LOOK_AHEAD);
        ranges.dedup_by(|next, joined| {
            let is_near = next.start <= joined.end + gap;
            joined.end = if is_near { joined.end.max(next.end) } else { joined.end };
            is_near
        });
        let mut parts: Vec<Vec<u8>> =
            ranges.iter().map(|range| zeroed_vec(range.len())).collect::<Result<_>>()?;
        self.read(ranges.iter().zip(&mut parts).map(|(range, part)| (range.start, &mut **part)), &|| false)?;
        ranges
            .iter()
            .zip(parts)
            .for_each(|(range, part)| self.insert(range.start, SharedBytes(Arc::new(part))));
        Ok(())
    }

    fn insert(&self, start: usize, part: SharedBytes) {
        let (mut kept, end) = (lock(&self.kept), start + part.0.len());
        let end_of = |(start, part): (&usize, &SharedBytes)| start + part.0.len();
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
        ranges: impl Iterator<Item = (usize, &'o mut [u8])>,
        is_stopped: IsStopped<'_>,
    ) -> Result<()> {
        let mut requests = Vec::new();
        for (mut offset, mut out) in ranges {
            while let Some((start, part)) = self.kept_at(offset).filter(|_| !out.is_empty()) {
                let known = &part.0[offset - start..];
                let filled;
                (filled, out) = out.split_at_mut(known.len().min(out.len()));
                filled.copy_from_slice(&known[..filled.len()]);
                offset += filled.len();
            }
            let step = out.len().div_ceil(out.len().div_ceil(REQUEST).max(1)).max(1);
            requests.extend((offset as u64..).step_by(step).zip(out.chunks_mut(step)));
        }
        // Enough to keep every connection busy, and few enough that a source may start them all at once.
        let per_call = self.source.concurrency().max(16);
        requests
            .chunks_mut(per_call)
            .try_for_each(|call| self.source.read_until(call, is_stopped))
            .map_err(Error::of_source)
    }
}
