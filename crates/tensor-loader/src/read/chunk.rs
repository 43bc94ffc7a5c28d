use std::cell::Cell;
use std::fmt;

use crate::Tensor;

/// Any error of the caller's.
pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Consecutive elements of a tensor, as [`ReadOptions::stream`](crate::ReadOptions::stream) hands them out.
pub struct Chunk<'c> {
    pub(super) tensor: &'c Tensor,
    pub(super) index: usize,
    pub(super) offset: usize,
    pub(super) bytes: &'c [u8],
    pub(super) stops: &'c Cell<bool>,
}

impl<'c> Chunk<'c> {
    /// The tensor that it is part of.
    pub fn tensor(&self) -> &'c Tensor {
        self.tensor
    }

    /// That tensor's place among those that were asked for.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Where it starts in what [`Tensor::bytes`] would give.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whole elements, row-major, little-endian and aligned for their type.
    pub fn bytes(&self) -> &'c [u8] {
        self.bytes
    }

    /// Whether its tensor is complete with it.
    pub fn is_last(&self) -> bool {
        self.offset + self.bytes.len() == self.tensor.byte_len()
    }

    /// Ends the stream after this chunk, without an error.
    pub fn stop(&self) {
        self.stops.set(true);
    }
}

impl fmt::Debug for Chunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chunk({:?}, bytes {:?})", self.tensor.name(), self.offset..self.offset + self.bytes.len())
    }
}
