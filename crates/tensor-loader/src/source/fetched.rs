//! The bytes that were fetched for a fill, and the one way in which a view gets at a storage.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::cursors::Cursor;
use super::memory::zeroed_vec;
use super::{Cursors, Region, Storage};
use crate::Result;

/// Consecutive bytes of a file that are at hand.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'f> {
    pub(crate) file_id: usize,
    pub(crate) start: usize,
    pub(crate) bytes: &'f [u8],
}

/// What is not among its pieces is taken from a map or from memory, or else read on demand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fetched<'f> {
    /// Sorted by file and start. None lies within another.
    pub(crate) pieces: &'f [Piece<'f>],
    /// Whether the pieces were planned to hold all that must be asked of a source.
    pub(crate) is_planned: bool,
    /// Whether files are read, so that their maps stay untouched.
    pub(crate) avoids_maps: bool,
    /// Set if compressed storages are read in order, a piece at a time.
    pub(crate) cursors: Option<&'f Cursors>,
}

impl<'f> Fetched<'f> {
    pub(super) const NOTHING: Self =
        Self { pieces: &[], is_planned: false, avoids_maps: false, cursors: None };

    #[inline]
    pub(super) fn piece(&self, region: &Region, range: Range<usize>) -> Option<&'f [u8]> {
        let (file_id, start) = (region.file_id(), region.start() + range.start);
        let before = self.pieces.partition_point(|piece| (piece.file_id, piece.start) <= (file_id, start));
        let piece = self.pieces[..before].last().filter(|piece| piece.file_id == file_id)?;
        piece.bytes.get(start - piece.start..)?.get(..range.len())
    }

    #[inline]
    pub(super) fn find<'s>(&self, region: &'s Region, range: Range<usize>) -> Option<&'s [u8]>
    where
        'f: 's,
    {
        let is_avoided = self.avoids_maps && region.map().is_some();
        self.piece(region, range.clone()).or_else(|| region.in_memory().filter(|_| !is_avoided)?.get(range))
    }

    /// A range of the storage's data, if it can be had without a copy.
    #[inline]
    pub(crate) fn get<'s>(&self, storage: &'s Storage, range: Range<usize>) -> Result<Option<&'s [u8]>>
    where
        'f: 's,
    {
        if let Some(kept) = storage.kept() {
            return Ok(Some(&kept[range]));
        }
        if let Some(map) = storage.frame().map().filter(|_| !self.is_planned) {
            map.note_read(range.len());
        }
        if !storage.is_packed() {
            let start = storage.start(self)?;
            return Ok(self.find(storage.frame(), start + range.start..start + range.end));
        }
        let is_passed_over = match self.cursors {
            Some(cursors) => cursors.can_reach(storage, range.start),
            None => storage.streams(range.len()),
        };
        if is_passed_over { Ok(None) } else { Ok(Some(&storage.keep(self)?[range])) }
    }

    /// Fills `out` from `offset` of the storage's data on.
    pub(crate) fn copy(&self, storage: &Arc<Storage>, offset: usize, out: &mut [u8]) -> Result<()> {
        if let Some(bytes) = self.get(storage, offset..offset + out.len())? {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        if !storage.is_packed() {
            let is_unnamed = self.is_planned && storage.frame().source().is_some();
            debug_assert!(!is_unnamed, "a recipe reads bytes that its `inputs` did not name");
            return storage.frame().read(vec![(storage.start(self)? + offset, out)], &|| false);
        }
        match self.cursors.filter(|_| out.len() < storage.len()) {
            Some(cursors) => cursors.read(storage, offset, out, self),
            None => {
                let mut cursor = Cursor::new(storage, storage.stream(self)?);
                cursor.read(offset, out).and_then(|()| cursor.finish())
            }
        }
    }

    /// A range of the storage's data, borrowed if it can be.
    pub(crate) fn bytes<'s>(&self, storage: &'s Arc<Storage>, range: Range<usize>) -> Result<Cow<'s, [u8]>>
    where
        'f: 's,
    {
        if let Some(bytes) = self.get(storage, range.clone())? {
            return Ok(Cow::Borrowed(bytes));
        }
        let mut bytes = zeroed_vec(range.len())?;
        self.copy(storage, range.start, &mut bytes).map(|()| Cow::Owned(bytes))
    }
}
