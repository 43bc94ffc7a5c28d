//! The bytes that were fetched for a fill, and the one way in which a view gets at a storage.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::at_hand::{AtHand, Piece};
use super::cursors::Cursor;
use super::memory::zeroed_vec;
use super::{Cursors, Decoding, Storage, Sum};
use crate::Result;
use crate::offsets::{FileRange, bytes_at, capped};

/// What is not among its pieces is taken from memory, or else read on demand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fetched<'f> {
    /// Sorted by file and start. No piece lies within another.
    pub(crate) pieces: &'f [Piece<'f>],
    /// Whether a plan made the pieces. They then hold all that must be asked of a source, and the planner
    /// checks the CRCs.
    pub(crate) is_planned: bool,
    /// Whether [`get`](Self::get) may give mapped bytes. That is only for lending them to the caller.
    pub(crate) borrows_maps: bool,
    /// Set if compressed storages are read in order, a piece at a time.
    pub(crate) cursors: Option<&'f Cursors>,
    /// Where chunks wait between the windows that share them. Without it, each window decodes its own.
    pub(crate) decoding: Option<&'f Decoding>,
}

impl<'f> Fetched<'f> {
    #[inline]
    fn at_hand(&self) -> AtHand<'f> {
        AtHand { pieces: self.pieces, borrows_maps: false }
    }

    /// Where in its frame the storage's data starts.
    #[inline]
    pub(crate) fn start(&self, storage: &Storage) -> Result<u64> {
        storage.start(self.at_hand())
    }

    /// A range of the storage's data, if it can be had without a copy.
    #[inline]
    pub(crate) fn get<'s>(&self, storage: &'s Storage, range: Range<u64>) -> Result<Option<&'s [u8]>>
    where
        'f: 's,
    {
        if let Some(kept) = storage.kept() {
            return Ok(Some(&kept[range.indices()]));
        }
        if !storage.is_packed() {
            if self.borrows_maps {
                storage.frame().prepare_loan(range.size())?;
            }
            let at_hand = AtHand { borrows_maps: self.borrows_maps, ..self.at_hand() };
            let start = storage.start(at_hand)?;
            return Ok(at_hand.find(storage.frame(), range.shifted(start)));
        }
        let is_inflated_on_the_fly = match self.cursors {
            Some(cursors) => cursors.can_reach(storage, range.start),
            None => storage.streams(range.size()),
        };
        if is_inflated_on_the_fly {
            Ok(None)
        } else {
            Ok(Some(&storage.keep(self.at_hand())?[range.indices()]))
        }
    }

    /// Fills `out` from `offset` of the storage's data on.
    pub(crate) fn copy(&self, storage: &Arc<Storage>, offset: u64, out: &mut [u8]) -> Result<()> {
        self.copy_unchecked(storage, offset, out)?;
        if self.is_planned || !storage.awaits_crc() || !storage.is_whole(&bytes_at(offset, out.len())) {
            return Ok(());
        }
        let mut sum = storage.new_sum();
        sum.update(out);
        self.check_crc(storage, offset, sum)
    }

    /// Checks the storage's CRC, given the `sum` of its data from `start` on. What lies before is read.
    pub(crate) fn check_crc(&self, storage: &Arc<Storage>, start: u64, sum: Sum) -> Result<()> {
        if start == 0 {
            return storage.check_crc(sum.finalize());
        }
        let mut whole = storage.new_sum();
        whole.update(&Self { is_planned: false, ..*self }.bytes(storage, 0..start)?);
        whole.combine(&sum);
        storage.check_crc(whole.finalize())
    }

    fn copy_unchecked(&self, storage: &Arc<Storage>, offset: u64, out: &mut [u8]) -> Result<()> {
        if let Some(bytes) = self.get(storage, bytes_at(offset, out.len()))? {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        if !storage.is_packed() {
            let is_unnamed = self.is_planned && storage.frame().source().is_some();
            debug_assert!(!is_unnamed, "a recipe reads bytes that its `inputs` did not name");
            return storage.frame().read(vec![(self.start(storage)? + offset, out)], &|| false);
        }
        match self.cursors.filter(|_| (out.len() as u64) < storage.len()) {
            Some(cursors) => cursors.read(storage, offset, out, self.at_hand()),
            None => {
                let mut cursor = Cursor::new(storage, storage.stream(self.at_hand())?);
                cursor.read(offset, out).and_then(|()| cursor.finish())
            }
        }
    }

    /// A range of the storage's data, borrowed if it can be.
    pub(crate) fn bytes<'s>(&self, storage: &'s Arc<Storage>, range: Range<u64>) -> Result<Cow<'s, [u8]>>
    where
        'f: 's,
    {
        if let Some(bytes) = self.get(storage, range.clone())? {
            return Ok(Cow::Borrowed(bytes));
        }
        let mut bytes = zeroed_vec(capped(range.size()))?;
        self.copy(storage, range.start, &mut bytes).map(|()| Cow::Owned(bytes))
    }
}
