//! One element of any type, exactly.

use super::block::Block;
use super::pieces::pieces;
use crate::error::error;
use crate::{DType, ReadOptions, Result, Tensor};

/// One element of a tensor of any type, exactly. Those of one tensor are of one variant, and so compare by
/// value.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    /// Any byte but zero is true.
    Bool(bool),
    /// Also the bits of a packed or opaque element.
    Integer(i128),
    /// A float of any width.
    Real(f64),
    /// The real and the imaginary part.
    Complex([f64; 2]),
}

impl Number {
    /// The whole elements in little-endian `bytes`, such as those of a [`Chunk`](crate::Chunk).
    pub fn decode(dtype: DType, bytes: &[u8]) -> Vec<Self> {
        let block = Block { dtype, bytes };
        match dtype {
            DType::Bool => bytes.iter().map(|&byte| Self::Bool(byte != 0)).collect(),
            DType::UInt64 => {
                block.widen::<u64>().into_iter().map(|value| Self::Integer(value.into())).collect()
            }
            _ if dtype.is_float() => block.widen().into_iter().map(Self::Real).collect(),
            _ if dtype.is_complex() => block.widen().into_iter().map(Self::Complex).collect(),
            _ => block.widen::<i64>().into_iter().map(|value| Self::Integer(value.into())).collect(),
        }
    }

    /// The real and the imaginary part. A large integer is rounded.
    pub fn parts(self) -> [f64; 2] {
        match self {
            Self::Bool(value) => [value.into(), 0.0],
            Self::Integer(value) => [value as f64, 0.0],
            Self::Real(value) => [value, 0.0],
            Self::Complex(parts) => parts,
        }
    }
}

impl Tensor {
    /// The elements at these ascending row-major positions. Only the megabytes around them are read.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes), and if the positions do not ascend or lie past the end.
    pub fn numbers_at(&self, mut positions: &[usize]) -> Result<Vec<Number>> {
        if !positions.is_sorted() || positions.last().is_some_and(|&last| last >= self.len()) {
            return Err(self.here(error!(
                InvalidArgument,
                "positions must ascend, and lie below {}",
                self.len()
            )));
        }
        // The limit also bounds the number of pieces.
        crate::check_expansion([self])?;
        let (width, mut start, mut needed, mut offsets) = (self.dtype().size(), 0, Vec::new(), Vec::new());
        for piece in pieces(self) {
            let piece = piece?;
            if positions.is_empty() {
                break;
            }
            let end = piece.len().saturating_add(start);
            let (within, later) = positions.split_at(positions.partition_point(|&at| at < end));
            if !within.is_empty() {
                offsets.push(within.iter().map(|at| (at - start) * width).collect::<Vec<_>>());
                needed.push(piece);
            }
            (positions, start) = (later, end);
        }
        let mut picked = Vec::new();
        ReadOptions::new().keep_order(true).stream(&needed, |chunk| {
            let element = |at: &usize| chunk.bytes().get(at.checked_sub(chunk.offset())?..)?.get(..width);
            picked.extend(offsets[chunk.index()].iter().filter_map(element).flatten());
            Ok(())
        })?;
        Ok(Number::decode(self.dtype(), &picked))
    }
}
