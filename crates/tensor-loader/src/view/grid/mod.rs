//! A regular grid of encoded chunks, as HDF5 and zarr store an array.
//!
//! The format says how a chunk is decoded, and lists the chunks that exist. A window fetches only those that it
//! touches. One that it covers is decoded into its place; any other waits, in the call's [`Decoding`], for the
//! windows that take the rest.
//!
//! [`Decoding`]: crate::source::Decoding

mod cell;
mod chunked;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use self::chunked::Chunked;
use super::{Dims, Encoding, Stored, View, row_major_strides};
use crate::context::Context;
use crate::error::bail;
use crate::source::{Packed, Region, Storage, Unpacked};
use crate::{DType, Result};

/// How a format turns a chunk as it is stored into its elements. `variant` is that of the [`Chunk`].
pub(crate) trait ChunkCodec: Send + Sync {
    /// Writes all of `out`, and fails if the chunk holds more or less than that.
    fn decode(&self, variant: u32, stored: &[u8], out: &mut [u8]) -> Result<()>;

    /// Whether there is nothing to decode, so that the chunk can be borrowed and read in parts.
    fn is_plain(&self, _variant: u32) -> bool {
        false
    }

    /// Set if the chunk can be decoded as a stream, so that a large one need never be in memory.
    fn streamer(&self, _variant: u32) -> Option<Streamer> {
        None
    }
}

/// Reading its result to the end checks the chunk.
pub(crate) type Streamer = for<'p> fn(Packed<'p>) -> Unpacked<'p>;

/// A chunk that exists.
#[derive(Clone)]
pub(crate) struct Chunk {
    /// Its position when the grid's cells are counted in row-major order.
    pub(crate) number: usize,
    pub(crate) storage: Arc<Storage>,
    pub(crate) range: Range<u64>,
    /// For the codec, such as the filters that this chunk went without.
    pub(crate) variant: u32,
}

/// The shape of an array and of its chunks. Those at the edges are stored whole.
#[derive(Clone)]
pub(crate) struct Grid {
    pub(crate) dtype: DType,
    pub(crate) shape: Dims,
    pub(crate) chunk_shape: Dims,
    /// Bytes of a decoded chunk.
    pub(crate) chunk_len: usize,
    /// Where the first element lies in a decoded chunk, in bytes.
    pub(crate) offset: usize,
    /// Between the elements of a decoded chunk.
    pub(crate) byte_strides: Dims,
    pub(crate) big_endian: bool,
    /// What stands where a chunk is missing, in the array's type and shape. Without it, none may be missing.
    pub(crate) background: Option<View>,
}

impl Grid {
    /// Chunks that are row-major and little-endian.
    pub(crate) fn new(dtype: DType, shape: &[usize], chunk_shape: &[usize]) -> Result<Self> {
        if let Ok(chunk) = View::absent(dtype, chunk_shape) {
            chunk.require_addressable()?;
        }
        let chunk_len = chunk_shape.iter().try_fold(dtype.size(), |len, &axis| len.checked_mul(axis));
        let is_sound = |&len: &usize| len > 0 && len <= isize::MAX as usize;
        let Some(chunk_len) = chunk_len.filter(|len| is_sound(len) && shape.len() == chunk_shape.len())
        else {
            bail!(Malformed, "chunks of shape {chunk_shape:?} cannot make up the shape {shape:?}");
        };
        Ok(Self {
            dtype,
            shape: shape.into(),
            chunk_shape: chunk_shape.into(),
            chunk_len,
            offset: 0,
            byte_strides: row_major_strides(chunk_shape).iter().map(|stride| stride * dtype.size()).collect(),
            big_endian: false,
            background: None,
        })
    }

    /// How many cells lie along each axis.
    pub(crate) fn counts(&self) -> Dims {
        self.shape.iter().zip(&self.chunk_shape).map(|(len, chunk)| len.div_ceil(*chunk)).collect()
    }

    /// The array. `list` gives the chunks in any order, and is called when a read first needs them.
    pub(crate) fn view(
        self,
        context: &Arc<Context>,
        codec: Arc<dyn ChunkCodec>,
        list: impl Fn() -> Result<Vec<Chunk>> + Send + Sync + 'static,
    ) -> Result<View> {
        let steps = self.chunk_shape.iter().zip(&self.byte_strides);
        let end = steps
            .map(|(len, stride)| (len - 1).checked_mul(*stride))
            .try_fold(self.offset, |end, step| end.checked_add(step?))
            .and_then(|last| last.checked_add(self.dtype.size()));
        if end.is_none_or(|end| end > self.chunk_len) {
            bail!(Malformed, "the elements reach past the {} bytes of a chunk", self.chunk_len);
        }
        context.note_deferred();
        let (dtype, shape) = (self.dtype, self.shape.clone());
        View::computed(dtype, &shape, Chunked::new(self, context.clone(), codec, Box::new(list)))
    }

    /// Whether a decoded chunk is its elements in row-major order, and nothing else.
    fn is_dense(&self) -> bool {
        let (width, strides) = (self.dtype.size(), row_major_strides(&self.chunk_shape));
        self.chunk_shape.iter().product::<usize>() * width == self.chunk_len
            && self.byte_strides.iter().zip(&strides).all(|(bytes, stride)| *bytes == stride * width)
    }

    /// The elements of a chunk that lies plain from `start` on.
    fn stored(&self, storage: &Arc<Storage>, start: u64) -> Stored {
        let big_endian = self.big_endian && self.dtype.component().size() > 1;
        let encoding = Encoding { big_endian, ..Encoding::default() };
        Stored { encoding, ..Stored::new(storage.clone(), start + self.offset as u64) }
    }
}

impl View {
    /// One little-endian element, which stands for all.
    pub(crate) fn repeating(
        context: &Arc<Context>,
        dtype: DType,
        shape: &[usize],
        element: &[u8],
    ) -> Result<Self> {
        let element = Storage::new(Region::held(context, element.to_vec()));
        Self::stored(dtype, shape, &vec![0; shape.len()], Stored::new(element, 0))
    }
}
