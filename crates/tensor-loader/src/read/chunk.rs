use std::cell::Cell;
use std::fmt;

use crate::Tensor;
use crate::offsets::{bytes_at, capped};

/// Any error of the caller's.
pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Consecutive elements of a tensor, as [`ReadOptions::stream`](crate::ReadOptions::stream) hands them out.
pub struct Chunk<'c> {
    pub(super) tensor: &'c Tensor,
    pub(super) index: usize,
    pub(super) offset: u64,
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

    /// Where it starts in what [`Tensor::bytes`] would give. If a 32-bit machine cannot count that far, this is
    /// `usize::MAX`.
    pub fn offset(&self) -> usize {
        capped(self.offset)
    }

    /// As [`offset`](Self::offset), and exact on every machine.
    pub fn offset_u64(&self) -> u64 {
        self.offset
    }

    /// Whole elements, row-major, little-endian and aligned for their type.
    pub fn bytes(&self) -> &'c [u8] {
        self.bytes
    }

    /// Whether its tensor is complete with it.
    pub fn is_last(&self) -> bool {
        bytes_at(self.offset, self.bytes.len()).end == self.tensor.byte_len_u64()
    }

    /// Ends the stream after this chunk, without an error.
    pub fn stop(&self) {
        self.stops.set(true);
    }
}

impl fmt::Debug for Chunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chunk({:?}, bytes {:?})", self.tensor.name(), bytes_at(self.offset, self.bytes.len()))
    }
}
