//! The bytes that can be had without asking a disk or a source.

use std::ops::Range;

use super::region::Region;
use crate::offsets::{FileRange, capped};

/// Consecutive bytes of a file that are at hand.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'f> {
    pub(crate) file_id: usize,
    pub(crate) start: u64,
    pub(crate) bytes: &'f [u8],
}

/// Fetched pieces, and whatever is in memory anyway.
#[derive(Clone, Copy, Default)]
pub(super) struct AtHand<'f> {
    /// Sorted by file and start. No piece lies within another.
    pub(super) pieces: &'f [Piece<'f>],
    /// Whether mapped bytes count too, which they do only for a borrow.
    pub(super) borrows_maps: bool,
}

impl<'f> AtHand<'f> {
    #[inline]
    pub(super) fn piece(&self, region: &Region, range: Range<u64>) -> Option<&'f [u8]> {
        let (file_id, start) = (region.file_id(), region.start() + range.start);
        let before = self.pieces.partition_point(|piece| (piece.file_id, piece.start) <= (file_id, start));
        let piece = self.pieces[..before].last().filter(|piece| piece.file_id == file_id)?;
        piece.bytes.get(capped(start - piece.start)..)?.get(..capped(range.size()))
    }

    #[inline]
    pub(super) fn find<'s>(&self, region: &'s Region, range: Range<u64>) -> Option<&'s [u8]>
    where
        'f: 's,
    {
        let whole = if self.borrows_maps { region.in_memory_or_map() } else { region.in_memory() };
        whole.map_or_else(|| self.piece(region, range.clone()), |whole| whole.get(range.indices()))
    }
}
