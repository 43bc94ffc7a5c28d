//! What one window takes of one chunk, and where that goes.

use std::ops::Range;
use std::sync::Mutex;

use super::Grid;
use crate::Result;
use crate::kernels;
use crate::offsets::{FileRange, capped};
use crate::source::Pass;
use crate::source::memory::zeroed_vec;
use crate::threads::lock;
use crate::view::extent::Extent;
use crate::view::row_major_strides;
use crate::view::window::{self, Window};

/// Bytes that are passed on while they are still in the processor's cache.
const CACHED_BLOCK: usize = 256 << 10;

/// The elements of a window, which several threads may fill.
pub(super) type Out<'o> = Mutex<&'o mut [u8]>;

/// A window with its elements.
pub(super) type Part<'w, 'o> = (&'w [Range<usize>], &'o mut [u8]);

pub(super) struct Cell<'c> {
    grid: &'c Grid,
    window: &'c [Range<usize>],
    /// The part of the array that the chunk holds.
    bounds: Window,
    /// The part of that which lies in the window.
    common: Window,
}

impl<'c> Cell<'c> {
    pub(super) fn new(grid: &'c Grid, number: usize, window: &'c [Range<usize>]) -> Self {
        let bounds = grid.bounds(number);
        let common = bounds.iter().zip(window).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect();
        Self { grid, window, bounds, common }
    }

    /// Bytes that the window takes.
    pub(super) fn len(&self) -> usize {
        window::count(&self.common) * self.grid.dtype.size()
    }

    /// Bytes that there are to take.
    pub(super) fn available(&self) -> usize {
        window::count(&self.bounds) * self.grid.dtype.size()
    }

    /// Where the window's elements lie in the decoded chunk.
    pub(super) fn extent(&self) -> Extent {
        self.extent_of(&self.common)
    }

    fn extent_of(&self, part: &[Range<usize>]) -> Extent {
        Extent::new(&window::relative(part, &self.bounds), &self.grid.byte_strides, 1)
    }

    /// The bytes of the window that `part` fills, if they are consecutive.
    fn place_of(&self, part: &[Range<usize>]) -> Option<Range<usize>> {
        let (width, strides) = (self.grid.dtype.size(), row_major_strides(&window::shape(self.window)));
        let extent = Extent::new(&window::relative(part, self.window), &strides, width);
        extent.is_contiguous(width).then(|| extent.range(0, width).indices())
    }

    /// Cuts the elements of a window into a window for each of its `cells`, unless those interleave.
    pub(super) fn divide<'o>(
        cells: &'c [Self],
        out: &'o mut [u8],
    ) -> Result<Vec<Part<'c, 'o>>, &'o mut [u8]> {
        let Some(places) = cells.iter().map(|cell| cell.place_of(&cell.common)).collect::<Option<Vec<_>>>()
        else {
            return Err(out);
        };
        let (mut rest, mut passed, mut parts) = (out, 0, Vec::new());
        for (cell, place) in cells.iter().zip(places) {
            let own;
            (own, rest) = rest[place.start - passed..].split_at_mut(place.len());
            passed = place.end;
            parts.push((&*cell.common, own));
        }
        Ok(parts)
    }

    /// Whether the decoded chunk, as it is, is a part of the window.
    pub(super) fn takes_all_in_a_row(&self) -> bool {
        self.len() == self.grid.chunk_len && self.grid.is_dense() && self.place_of(&self.common).is_some()
    }

    /// Has `make` write the elements of the cell: in their place if that is one run, or else block by block.
    pub(super) fn put(
        &self,
        out: &Out<'_>,
        mut make: impl FnMut(Extent, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        if let Some(place) = self.place_of(&self.common) {
            return make(self.extent(), &mut lock(out)[place]);
        }
        let (width, mut scratch) = (self.grid.dtype.size(), zeroed_vec(self.len().min(CACHED_BLOCK))?);
        for block in window::blocks(&self.common, CACHED_BLOCK / width) {
            let bytes = &mut scratch[..window::count(&block) * width];
            make(self.extent_of(&block), bytes)?;
            self.scatter(&block, bytes, out);
        }
        Ok(())
    }

    fn scatter(&self, part: &[Range<usize>], mut bytes: &[u8], out: &Out<'_>) {
        let (width, mut out) = (self.grid.dtype.size(), lock(out));
        for run in window::runs(&window::relative(part, self.window), &window::shape(self.window)) {
            let next;
            (next, bytes) = bytes.split_at(run.len() * width);
            out[run.start * width..run.end * width].copy_from_slice(next);
        }
    }

    pub(super) fn to_little_endian(&self, bytes: &mut [u8]) {
        if self.grid.big_endian {
            kernels::swap_bytes(bytes, self.grid.dtype.component().size());
        }
    }

    pub(super) fn take_from_decoded(&self, decoded: &[u8], out: &Out<'_>) -> Result<()> {
        let (width, decoded, extent) = (self.grid.dtype.size(), &decoded[self.grid.offset..], self.extent());
        if extent.is_contiguous(width) && !self.grid.big_endian {
            self.scatter(&self.common, &decoded[capped(extent.start)..], out);
            return Ok(());
        }
        self.put(out, |extent, bytes| {
            kernels::gather(&decoded[capped(extent.start)..], width, extent.axes.into_iter(), bytes);
            self.to_little_endian(bytes);
            Ok(())
        })
    }

    /// The chunk is dense, and `pass` has not yet come to the cell.
    pub(super) fn take_from_stream(&self, pass: &mut Pass, out: &Out<'_>) -> Result<()> {
        self.put(out, |extent, bytes| {
            // A gap of one byte or more ends a run.
            let runs = extent.runs(self.grid.dtype.size(), 1);
            for (start, place) in runs.starts().zip(bytes.chunks_exact_mut(capped(runs.len))) {
                pass.read(capped(extent.start + start), place)?;
            }
            self.to_little_endian(bytes);
            Ok(())
        })
    }
}
