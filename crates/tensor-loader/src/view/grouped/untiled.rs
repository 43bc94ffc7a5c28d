//! Scales of a byte each that are stored as cuBLAS wants them: in tiles of 128 rows by 4 columns, within which the
//! four quarters of the rows take turns.

use std::ops::Range;

use crate::Result;
use crate::error::bail;
use crate::source::Fetched;
use crate::view::{Recipe, View, Visit};

const HEIGHT: usize = 128;
const WIDTH: usize = 4;

struct Untiled(View);

impl Untiled {
    /// The rows of tiles that hold `window`.
    fn source(&self, window: &[Range<usize>]) -> [Range<usize>; 2] {
        [window[0].start / HEIGHT * HEIGHT..window[0].end.next_multiple_of(HEIGHT), 0..self.0.shape()[1]]
    }
}

impl Recipe for Untiled {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let source = self.source(window);
        let (tiles, width, columns) = (self.0.bytes(&source, fetched)?, source[1].len(), &window[1]);
        let (words, mut row_bytes) = (tiles.as_chunks::<WIDTH>().0, Vec::<[u8; WIDTH]>::new());
        for (row, out) in (window[0].start - source[0].start..).zip(out.chunks_exact_mut(columns.len())) {
            let first = row / HEIGHT * (HEIGHT * width / WIDTH) + row % 32 * 4 + row % HEIGHT / 32;
            row_bytes.clear();
            row_bytes.extend(
                (columns.start / WIDTH..columns.end.div_ceil(WIDTH)).map(|tile| words[first + tile * HEIGHT]),
            );
            out.copy_from_slice(&row_bytes.as_flattened()[columns.start % WIDTH..][..columns.len()]);
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.0.inputs(&self.source(window), visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.0.block_len(&self.source(window), wanted)
    }
}

impl View {
    /// The first `rows` and `columns` of the matrix whose tiles these are.
    pub(crate) fn untiled(&self, rows: usize, columns: usize) -> Result<Self> {
        let padded = [rows.next_multiple_of(HEIGHT), columns.next_multiple_of(WIDTH)];
        if self.shape() != padded || self.dtype.size() != 1 {
            bail!(
                Malformed,
                "its scales have the shape {:?}, where tiles of {padded:?} would fit",
                self.shape()
            );
        }
        Self::computed(self.dtype, &[rows, columns], Untiled(self.clone()))
    }
}
