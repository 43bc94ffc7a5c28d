//! Rows of bytes that are blocks of a fixed size, each with all that it needs to give its values.

use std::ops::Range;
use std::sync::Arc;

use super::cast::FUSED_BLOCK;
use super::window::{self, Window};
use super::{Dims, Grouped, Identity, Recipe, Tag, View, Visit, WHOLE};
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
    /// Of the values in the blocks, as the file states it.
    stored_shape: Dims,
    /// The shape that the model gives them, if that is another.
    true_shape: Option<Box<[usize]>>,
    /// A second scale for all values, or for each index of the first axis.
    pub(super) scale: Option<Box<View>>,
    /// That of the activations, which only goes with the blocks.
    pub(super) input_scale: Option<Box<View>>,
}

impl Blocks {
    /// The last axis of `value_shape` is a whole number of blocks.
    pub(crate) fn new(block: BlockType, value_shape: &[usize]) -> Self {
        Self { block, stored_shape: value_shape.into(), true_shape: None, scale: None, input_scale: None }
    }

    pub(crate) fn with_scales(self, scale: Option<View>, input_scale: Option<View>) -> Self {
        Self { scale: scale.map(Box::new), input_scale: input_scale.map(Box::new), ..self }
    }

    /// `shape` has as many values.
    pub(crate) fn with_true_shape(&self, shape: &[usize]) -> Self {
        Self { true_shape: (*shape != *self.stored_shape).then(|| shape.into()), ..self.clone() }
    }

    /// Whether the bytes say all that there is to know.
    pub(crate) fn stand_alone(&self) -> bool {
        self.scale.is_none() && self.true_shape.is_none()
    }

    pub(crate) fn scale(&self) -> Option<&View> {
        self.scale.as_deref()
    }

    pub(crate) fn stored_shape(&self) -> &[usize] {
        &self.stored_shape
    }

    pub(crate) fn block(&self) -> &BlockType {
        &self.block
    }

    pub(crate) fn value_shape(&self) -> &[usize] {
        self.true_shape.as_deref().unwrap_or(&self.stored_shape)
    }

    pub(crate) fn byte_shape(&self) -> Dims {
        let mut shape = self.stored_shape.clone();
        if let Some(row) = shape.last_mut() {
            *row = (*row / self.block.values).saturating_mul(self.block.bytes);
        }
        shape
    }

    /// The range of the bytes along `axis` that holds `range` of the values.
    pub(crate) fn bytes_of(&self, axis: usize, range: Range<usize>) -> Result<Range<usize>> {
        let BlockType { name, values, bytes, .. } = self.block;
        if self.true_shape.is_some() {
            bail!(Unsupported, "its blocks run across the rows of its true shape; narrow its values");
        }
        if axis + 1 < self.stored_shape.len() {
            return Ok(range);
        }
        if !range.start.is_multiple_of(values) || !range.end.is_multiple_of(values) {
            bail!(InvalidArgument, "the values {range:?} cut {name}'s blocks of {values}");
        }
        Ok(range.start / values * bytes..range.end / values * bytes)
    }

    /// What is left after the bytes were narrowed to `range`.
    pub(crate) fn narrow(&self, axis: usize, range: &Range<usize>) -> Result<Self> {
        let BlockType { name, values, bytes, .. } = self.block;
        let mut narrowed = self.clone();
        narrowed.stored_shape[axis] = match axis + 1 == self.stored_shape.len() {
            false => range.len(),
            true if range.start.is_multiple_of(bytes) && range.end.is_multiple_of(bytes) => {
                range.len() / bytes * values
            }
            true => bail!(
                InvalidArgument,
                "the bytes {range:?} of a row cut {name}'s blocks of {bytes}; narrow its `dequantized` values, or \
                 its bare `codes`"
            ),
        };
        if narrowed.stored_shape != self.stored_shape {
            narrowed.true_shape = None;
        }
        if let Some(scale) = self.scale.as_ref().filter(|scale| axis == 0 && self.is_for_each_expert(scale)) {
            narrowed.scale = Some(scale.reshape(&[scale.len()])?.narrow(0, range.clone())?.into());
        }
        Ok(narrowed)
    }

    fn is_for_each_expert(&self, scale: &View) -> bool {
        matches!(*self.stored_shape, [experts, _, _] if experts == scale.len())
    }

    /// The `float32` values of `bytes`.
    pub(crate) fn apply(&self, bytes: &View) -> Result<View> {
        let recipe =
            Decoded { bytes: bytes.clone(), block: self.block.clone(), decode: self.block.decode.clone()? };
        let values = View::computed(DType::Float32, &self.stored_shape, recipe)?;
        let values = match &self.scale {
            None => values,
            Some(scale) if scale.dtype.is_float() && scale.len() == 1 => {
                Grouped::whole(values, scale)?.finish()?
            }
            Some(scale) if scale.dtype.is_float() && self.is_for_each_expert(scale) => {
                Grouped::new(values, scale.reshape(&[scale.len(), 1, 1])?, &[1, WHOLE, WHOLE]).finish()?
            }
            Some(scale) => bail!(
                Malformed,
                "its second scale is {} of shape {:?}, not one float or one for each expert",
                scale.dtype,
                scale.shape()
            ),
        };
        self.true_shape.as_ref().map_or(Ok(values.clone()), |shape| values.reshape(shape))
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

    fn takes_any_size(&self) -> bool {
        true
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([Tag::Blocks as u64, self.block.is_big_endian.into(), self.block.name.len() as u64]);
        identity.extend(self.block.name.bytes().map(u64::from));
        self.bytes.identify(identity);
    }
}
