//! What both versions say of an array.

use serde_json::Value;

use super::{Compression, Sharding, v2, v3};
use crate::error::{bail, quoted};
use crate::{ElementType, Result, json};

/// The key of a header of zarr 2, below the array's name.
pub const V2_HEADER: &str = ".zarray";
/// The same for zarr 3.
pub const V3_HEADER: &str = "zarr.json";

/// TensorStore's own bound is 32.
const MAX_RANK: usize = 64;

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

pub(super) fn lengths(json: &Value, what: &str) -> Result<Vec<u64>> {
    let list = json.as_array().filter(|list| list.len() <= MAX_RANK);
    match list.and_then(|list| list.iter().map(Value::as_u64).collect()) {
        Some(lengths) => Ok(lengths),
        None => bail!(Malformed, "{what} is no list of lengths"),
    }
}

pub(super) fn separator(json: &Value, default: char) -> Result<char> {
    match json.as_str() {
        None if json.is_null() => Ok(default),
        Some(".") => Ok('.'),
        Some("/") => Ok('/'),
        _ => bail!(Malformed, "{} separates no keys", quoted(&json.to_string())),
    }
}

impl Header {
    /// Parses [`V2_HEADER`] or [`V3_HEADER`].
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) names a type, a codec or an order that is not read.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json = json::parse(bytes)?;
        let header = match json["zarr_format"].as_u64() {
            Some(2) => v2::parse(&json)?,
            Some(3) => v3::parse(&json)?,
            _ => bail!(Malformed, "zarr_format is neither 2 nor 3"),
        };
        let Self { shape, chunk_shape, element, .. } = &header;
        if shape.len() != chunk_shape.len() || chunk_shape.contains(&0) {
            bail!(Malformed, "chunks of shape {chunk_shape:?} cannot make up the shape {shape:?}");
        }
        if [shape, chunk_shape]
            .iter()
            .any(|shape| element.bytes_of(shape).is_none_or(|len| len > i64::MAX as u64))
        {
            bail!(Malformed, "the size of shape {shape:?} or of its chunks {chunk_shape:?} overflows");
        }
        Ok(header)
    }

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
