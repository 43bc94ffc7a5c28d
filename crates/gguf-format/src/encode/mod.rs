//! From `f32` to blocks.

mod plain;

use crate::TensorType::{self, *};
use crate::{Error, ErrorKind, Result};

/// Turns `f32` into the little-endian blocks of one type.
///
/// A block's bytes depend only on its own values and their importance. So any whole number of blocks can be
/// encoded, on any thread, and every machine gives the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    tensor_type: TensorType,
}

impl Encoder {
    /// The types that can be encoded.
    pub const TYPES: &[TensorType] =
        &[Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4];

    /// An encoder for this type.
    ///
    /// # Errors
    ///
    /// Unless the type is one of [`TYPES`](Self::TYPES).
    pub fn new(tensor_type: TensorType) -> Result<Self> {
        if !Self::TYPES.contains(&tensor_type) {
            return Err(Error::new(ErrorKind::Unsupported, format!("{tensor_type} cannot be encoded")));
        }
        Ok(Self { tensor_type })
    }

    /// Fills `out` with the blocks that are nearest to `values`.
    ///
    /// `importance` has a number for each column, by which the squared error there is weighted. With it,
    /// `values` must be whole rows.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unencodable`] for a value that is NaN, infinite or too large for the type.
    /// [`ErrorKind::InvalidArgument`] if the lengths do not agree, or an importance is negative or not finite.
    pub fn encode(&self, values: &[f32], importance: Option<&[f32]>, out: &mut [u8]) -> Result<()> {
        let tensor_type = self.tensor_type;
        let (block_len, len) = (tensor_type.block_values(), values.len());
        if len % block_len != 0 || len / block_len * tensor_type.block_bytes() != out.len() {
            return Err(Error::invalid(format!("{len} values are not {} bytes of {tensor_type}", out.len())));
        }
        if let Some(importance) = importance {
            let columns = importance.len();
            if columns % block_len != 0 || !len.is_multiple_of(columns) {
                let message =
                    format!("{len} values of {tensor_type} are not rows with {columns} importances");
                return Err(Error::invalid(message));
            }
            if let Some(column) = importance.iter().position(|weight| !(0.0..=f32::MAX).contains(weight)) {
                return Err(Error::invalid(format!(
                    "column {column} has the importance {}",
                    importance[column]
                )));
            }
        }
        if let Some(index) = values.iter().position(|value| !(-65504.0..=65504.0).contains(value)) {
            let message = format!("{tensor_type} cannot hold the value {}", values[index]);
            return Err(Error::new(ErrorKind::Unencodable(index), message));
        }
        for (values, out) in values.chunks(block_len).zip(out.chunks_mut(tensor_type.block_bytes())) {
            plain::encode(tensor_type, values, out);
        }
        Ok(())
    }
}
