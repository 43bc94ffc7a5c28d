//! Places in a file are `u64`, and places in memory `usize`, so that a 32-bit machine reads a file of any size.

use std::ops::Range;

/// A size for memory. One that the platform cannot count becomes `usize::MAX`, which no allocation and no slice takes.
#[inline]
pub(crate) fn capped(size: u64) -> usize {
    size.try_into().unwrap_or(usize::MAX)
}

/// The `len` bytes from `start` on.
#[inline]
pub(crate) fn bytes_at(start: u64, len: usize) -> Range<u64> {
    start..start.saturating_add(len as u64)
}

/// Sorts `ranges`, and joins those that have at most `gap` bytes between them.
pub(crate) fn join_near(ranges: &mut Vec<Range<u64>>, gap: u64) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let is_near = next.start <= joined.end + gap;
        joined.end = if is_near { joined.end.max(next.end) } else { joined.end };
        is_near
    });
}

/// A range of a file.
pub(crate) trait FileRange {
    fn size(&self) -> u64;

    /// The same range, of bytes that are in memory.
    fn indices(&self) -> Range<usize>;

    /// The same bytes, counted in a file where they are `distance` further on.
    fn shifted(&self, distance: u64) -> Self;
}

impl FileRange for Range<u64> {
    #[inline]
    fn size(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    #[inline]
    fn indices(&self) -> Range<usize> {
        capped(self.start)..capped(self.end)
    }

    #[inline]
    fn shifted(&self, distance: u64) -> Self {
        self.start + distance..self.end + distance
    }
}
