//! Rows of bytes that are blocks of a fixed size, each with all that it needs to give its values.

use std::ops::Range;
use std::sync::Arc;

use super::cast::FUSED_BLOCK;
use super::window::{self, Window};
use super::{Dims, Identity, Recipe, Tag, View, Visit};
use crate::error::bail;
use crate::source::Fetched;
use crate::{DType, Result};

/// Fills its second argument with the `float32` values of the whole blocks in its first.
pub(crate) type Decode = Arc<dyn Fn(&[u8], &mut [u8]) -> Result<()> + Send + Sync>;

/// One kind of block.
#[derive(Clone)]
pub(crate) struct BlockType {
    pub(crate) name: &'static str,
    pub(crate) values: usize,
    pub(crate) bytes: usize,
    pub(crate) is_big_endian: bool,
    /// Or the reason why these blocks can only be listed and copied.
    pub(crate) decode: Result<Decode>,
}

/// What a view of bytes stands for whose last axis is blocks.
#[derive(Clone)]
pub(crate) struct Blocks {
    block: BlockType,
    value_shape: Dims,
}

impl Blocks {
    /// The last axis of `value_shape` is a whole number of blocks.
    pub(crate) fn new(block: BlockType, value_shape: &[usize]) -> Self {
        Self { block, value_shape: value_shape.into() }
    }

    pub(crate) fn block(&self) -> &BlockType {
        &self.block
    }

    pub(crate) fn value_shape(&self) -> &[usize] {
        &self.value_shape
    }

    pub(crate) fn byte_shape(&self) -> Dims {
        let mut shape = self.value_shape.clone();
        if let Some(row) = shape.last_mut() {
            *row = (*row / self.block.values).saturating_mul(self.block.bytes);
        }
        shape
    }

    /// What is left after the bytes were narrowed to `range`.
    pub(crate) fn narrow(&self, axis: usize, range: &Range<usize>) -> Result<Self> {
        let BlockType { name, values, bytes, .. } = self.block;
        let mut narrowed = self.clone();
        narrowed.value_shape[axis] = match axis + 1 == self.value_shape.len() {
            false => range.len(),
            true if range.start.is_multiple_of(bytes) && range.end.is_multiple_of(bytes) => {
                range.len() / bytes * values
            }
            true => bail!(
                InvalidArgument,
                "the bytes {range:?} of a row cut {name}'s blocks of {bytes}; dequantize before narrowing"
            ),
        };
        Ok(narrowed)
    }

    /// The `float32` values of `bytes`.
    pub(crate) fn apply(&self, bytes: &View) -> Result<View> {
        let recipe =
            Decoded { bytes: bytes.clone(), block: self.block.clone(), decode: self.block.decode.clone()? };
        View::computed(DType::Float32, &self.value_shape, recipe)
    }
}

struct Decoded {
    bytes: View,
    block: BlockType,
    decode: Decode,
}

/// `window` with `change` applied to its columns.
fn with_columns(window: &[Range<usize>], change: impl Fn(&Range<usize>) -> Range<usize>) -> Window {
    let mut window = Window::from(window);
    if let Some(columns) = window.last_mut() {
        *columns = change(columns);
    }
    window
}

impl Decoded {
    /// The blocks that hold a window of values.
    fn blocks_of(&self, values: &[Range<usize>]) -> Window {
        with_columns(values, |columns| {
            columns.start / self.block.values..columns.end.div_ceil(self.block.values)
        })
    }

    fn bytes_of(&self, blocks: &[Range<usize>]) -> Window {
        with_columns(blocks, |columns| columns.start * self.block.bytes..columns.end * self.block.bytes)
    }

    /// Fills `out` with the values of `row` from the one at `skipped` on. Only its first and last block may be
    /// wanted in part, and these pass through `spare`.
    fn decode_part(
        &self,
        mut row: &[u8],
        mut skipped: usize,
        spare: &mut [u8],
        mut out: &mut [u8],
    ) -> Result<()> {
        while !out.is_empty() {
            let whole = if skipped == 0 { out.len() / spare.len() } else { 0 };
            let (blocks, rest) = row.split_at(whole.max(1) * self.block.bytes);
            let len = if whole > 0 { whole * spare.len() } else { out.len().min(spare.len() - 4 * skipped) };
            let (values, later) = out.split_at_mut(len);
            if whole > 0 {
                (self.decode)(blocks, values)?;
            } else {
                (self.decode)(blocks, spare)?;
                values.copy_from_slice(&spare[4 * skipped..][..len]);
            }
            (row, skipped, out) = (rest, 0, later);
        }
        Ok(())
    }
}

impl Recipe for Decoded {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, mut out: &mut [u8]) -> Result<()> {
        let BlockType { values, bytes, .. } = self.block;
        let (last, blocks) = (window.len() - 1, self.blocks_of(window));
        let mut spare = Vec::new();
        // Rows that lie apart are gathered, so many at a time as stay in the cache.
        for piece in
            window::blocks(&blocks, self.bytes.block_len(&self.bytes_of(&blocks), FUSED_BLOCK) / bytes)
        {
            let source = self.bytes.bytes(&self.bytes_of(&piece), fetched)?;
            let held = piece[last].start * values..piece[last].end * values;
            let wanted = held.start.max(window[last].start)..held.end.min(window[last].end);
            let (piece_out, later) = out.split_at_mut(4 * window::count(&piece[..last]) * wanted.len());
            out = later;
            if wanted == held {
                (self.decode)(&source, piece_out)?;
                continue;
            }
            spare.resize(4 * values, 0);
            let rows = source.chunks_exact(piece[last].len() * bytes);
            for (row, out) in rows.zip(piece_out.chunks_exact_mut(4 * wanted.len())) {
                self.decode_part(row, wanted.start - held.start, &mut spare, out)?;
            }
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.bytes.inputs(&self.bytes_of(&self.blocks_of(window)), visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.bytes.block_len(&self.bytes_of(&self.blocks_of(window)), wanted)
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([Tag::Blocks as u64, self.block.is_big_endian.into(), self.block.name.len() as u64]);
        identity.extend(self.block.name.bytes().map(u64::from));
        self.bytes.identify(identity);
    }
}
