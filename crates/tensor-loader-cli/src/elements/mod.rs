//! Reads the elements of a tensor of any size and type in bounded memory.

mod number;
mod pieces;

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::{DType, Element, Tensor};

pub(crate) use self::number::{Number, is_opaque};
pub(crate) use self::pieces::pieces;

/// Elements that stay in the cache once they are widened.
const BLOCK_LEN: usize = 16 << 10;

/// Consecutive elements, as the tensor gives them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Block<'b> {
    pub(crate) dtype: DType,
    pub(crate) bytes: &'b [u8],
}

impl<'b> Block<'b> {
    pub(crate) fn split(dtype: DType, bytes: &'b [u8]) -> impl Iterator<Item = Self> {
        bytes.chunks(BLOCK_LEN * dtype.size()).map(move |bytes| Self { dtype, bytes })
    }

    /// The elements in a type that holds them all. Opaque ones count as unsigned integers.
    pub(crate) fn widen<T: Element>(self) -> Result<Vec<T>> {
        let dtype = match self.dtype.size() {
            1 if is_opaque(self.dtype) => DType::UInt8,
            2 if is_opaque(self.dtype) => DType::UInt16,
            _ => self.dtype,
        };
        let block = Tensor::from_bytes("", dtype, self.bytes.to_vec(), &[self.bytes.len() / dtype.size()])?;
        Ok(block.cast(T::DTYPE)?.to_vec()?)
    }
}

/// Visits all elements in row-major order.
pub(crate) fn for_each_block(
    tensor: &Tensor,
    progress: &ProgressBar,
    mut visit: impl FnMut(Block<'_>) -> Result<()>,
) -> Result<()> {
    for piece in pieces(tensor) {
        let piece = piece?;
        Block::split(piece.dtype(), &piece.bytes()?).try_for_each(&mut visit)?;
        progress.inc(piece.byte_len() as u64);
    }
    Ok(())
}

/// The elements at these ascending row-major positions. Pieces that hold none of them are not read.
pub(crate) fn pick(tensor: &Tensor, mut positions: &[usize]) -> Result<Vec<Number>> {
    let (width, mut start, mut picked) = (tensor.dtype().size(), 0, Vec::new());
    for piece in pieces(tensor) {
        let piece = piece?;
        let (within, later) = positions.split_at(positions.partition_point(|&at| at < start + piece.len()));
        if !within.is_empty() {
            let bytes = piece.bytes()?;
            picked.extend(within.iter().flat_map(|at| &bytes[(at - start) * width..][..width]));
        }
        (positions, start) = (later, start + piece.len());
    }
    Block { dtype: tensor.dtype(), bytes: &picked }.numbers()
}
