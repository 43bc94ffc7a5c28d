//! Picks the version, and checks what it gives.

use super::{Header, v2, v3};
use crate::error::bail;
use crate::{Result, json};

impl Header {
    /// Parses [`V2_HEADER`](super::V2_HEADER) or [`V3_HEADER`](super::V3_HEADER).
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
}
