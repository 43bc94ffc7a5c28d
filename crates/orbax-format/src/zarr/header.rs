//! What both versions say of an array.

use super::{Compression, Sharding};
use crate::ElementType;

/// The key of a header of zarr 2, below the array's name.
pub const V2_HEADER: &str = ".zarray";
/// The same for zarr 3.
pub const V3_HEADER: &str = "zarr.json";

/// An array's header. Neither its size in bytes nor that of a chunk overflows.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Header {
    pub(super) shape: Vec<u64>,
    pub(super) chunk_shape: Vec<u64>,
    pub(super) element: ElementType,
    pub(super) is_big_endian: bool,
    pub(super) compression: Compression,
    pub(super) sharding: Option<Sharding>,
    pub(super) fill: Vec<u8>,
    /// Whether keys start with `c`.
    pub(super) has_key_prefix: bool,
    pub(super) separator: char,
}

/// Every position in a grid with this many cells along each axis, in row-major order.
pub fn positions(grid: &[u64]) -> impl Iterator<Item = Vec<u64>> + '_ {
    let first = (!grid.contains(&0)).then(|| vec![0; grid.len()]);
    std::iter::successors(first, |position| {
        let axis = (0..grid.len()).rfind(|&axis| position[axis] + 1 < grid[axis])?;
        let mut next = position.clone();
        next[axis] += 1;
        next[axis + 1..].fill(0);
        Some(next)
    })
}

impl Header {
    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The shape of what lies under one key. At an edge it is padded, and so stored whole.
    pub fn chunk_shape(&self) -> &[u64] {
        &self.chunk_shape
    }

    /// How many chunks there are along each axis.
    pub fn grid(&self) -> Vec<u64> {
        self.shape.iter().zip(&self.chunk_shape).map(|(len, chunk)| len.div_ceil(*chunk)).collect()
    }

    /// The type of the elements, which are row-major within a chunk.
    pub fn element_type(&self) -> ElementType {
        self.element
    }

    /// The byte order in chunks.
    pub fn is_big_endian(&self) -> bool {
        self.is_big_endian
    }

    /// That of each chunk, or with [`sharding`](Self::sharding) of each inner chunk.
    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// Set if each chunk is a shard: inner chunks, and an index of them.
    pub fn sharding(&self) -> Option<&Sharding> {
        self.sharding.as_ref()
    }

    /// The little-endian element that an absent chunk holds.
    pub fn fill_value(&self) -> &[u8] {
        &self.fill
    }

    /// The key of the chunk at this position of the [`grid`](Self::grid), below the array's name.
    pub fn chunk_key(&self, position: &[u64]) -> String {
        let prefix = self.has_key_prefix.then(|| "c".to_owned());
        let parts: Vec<_> = prefix.into_iter().chain(position.iter().map(u64::to_string)).collect();
        if parts.is_empty() { "0".to_owned() } else { parts.join(self.separator.encode_utf8(&mut [0; 4])) }
    }
}
