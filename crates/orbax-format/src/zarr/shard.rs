//! The codec `sharding_indexed` of zarr 3.

use std::ops::Range;

use crate::error::bail;
use crate::{Result, checksum};

/// An offset and a length.
const ENTRY_LEN: u64 = 16;

/// How a shard is divided into inner chunks. Orbax writes one for each shard.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Sharding {
    chunk_shape: Vec<u64>,
    grid: Vec<u64>,
    index_len: u64,
    has_checksum: bool,
    is_index_first: bool,
}

impl Sharding {
    pub(super) fn new(
        shard_shape: &[u64],
        chunk_shape: Vec<u64>,
        has_checksum: bool,
        is_index_first: bool,
    ) -> Result<Self> {
        let cells =
            |(shard, chunk): (&u64, &u64)| shard.checked_div(*chunk).filter(|cells| cells * chunk == *shard);
        let grid: Option<Vec<_>> = shard_shape.iter().zip(&chunk_shape).map(cells).collect();
        let Some(grid) = grid.filter(|_| shard_shape.len() == chunk_shape.len()) else {
            bail!(
                Malformed,
                "inner chunks of shape {chunk_shape:?} do not divide a shard of {shard_shape:?}"
            );
        };
        let Some(entries_len) = grid.iter().try_fold(ENTRY_LEN, |len, &cells| len.checked_mul(cells)) else {
            bail!(Malformed, "the size of a shard's index overflows");
        };
        let index_len = entries_len + if has_checksum { 4 } else { 0 };
        Ok(Self { chunk_shape, grid, index_len, has_checksum, is_index_first })
    }

    /// The shape of an inner chunk.
    pub fn chunk_shape(&self) -> &[u64] {
        &self.chunk_shape
    }

    /// How many inner chunks a shard has along each axis.
    pub fn grid(&self) -> &[u64] {
        &self.grid
    }

    /// Where the index lies in a shard of `shard_len` bytes, and where the inner chunks do.
    ///
    /// # Errors
    ///
    /// If the shard is shorter than its index.
    pub fn split(&self, shard_len: u64) -> Result<(Range<u64>, Range<u64>)> {
        let Some(data_len) = shard_len.checked_sub(self.index_len) else {
            bail!(
                Malformed,
                "truncated: a shard of {shard_len} bytes is shorter than its index of {}",
                self.index_len
            );
        };
        Ok(match self.is_index_first {
            true => (0..self.index_len, self.index_len..shard_len),
            false => (data_len..shard_len, 0..data_len),
        })
    }

    /// Where in the shard each inner chunk lies, in row-major order. `None` for one that holds the fill value.
    ///
    /// # Errors
    ///
    /// If `index` is damaged, or leads outside the shard.
    pub fn parse_index(&self, index: &[u8], shard_len: u64) -> Result<Vec<Option<Range<u64>>>> {
        if index.len() as u64 != self.index_len {
            bail!(
                Malformed,
                "the index of a shard has {} bytes, and should have {}",
                index.len(),
                self.index_len
            );
        }
        let entries =
            if self.has_checksum { checksum::checked(index, "the index of a shard")? } else { index };
        let place = |entry: &[[u8; 8]; 2]| match entry.map(u64::from_le_bytes) {
            [u64::MAX, u64::MAX] => Ok(None),
            [offset, len] if offset.checked_add(len).is_some_and(|end| end <= shard_len) => {
                Ok(Some(offset..offset + len))
            }
            [offset, len] => bail!(
                Malformed,
                "{len} bytes at offset {offset} reach past the end of a shard at {shard_len}"
            ),
        };
        entries.as_chunks().0.as_chunks().0.iter().map(place).collect()
    }
}
