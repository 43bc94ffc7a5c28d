//! Reads the elements of a tensor of any size and type in bounded memory.

mod floats;
mod number;
mod pieces;
mod summary;

use std::slice;

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::{Chunk, DType, Element, ReadOptions, Tensor};

pub(crate) use self::floats::sum_of_squares;
pub(crate) use self::number::{Number, is_opaque};
pub(crate) use self::pieces::pieces;
pub(crate) use self::summary::{Sample, Summary};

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

/// The order in which tensors are read. The bytes of each come together either way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    AsGiven,
    AsStored,
}

/// Visits the bytes of all `tensors`, while the next ones are read.
pub(crate) fn stream(
    tensors: &[Tensor],
    order: Order,
    progress: &ProgressBar,
    mut visit: impl FnMut(&Chunk<'_>) -> Result<()>,
) -> Result<()> {
    // Kept here, since its type decides what the user is told.
    let mut outcome = Ok(());
    let streamed = ReadOptions::new().keep_order(order == Order::AsGiven).stream(tensors, |chunk| {
        outcome = visit(&chunk).inspect_err(|_| chunk.stop());
        progress.inc(chunk.bytes().len() as u64);
        Ok(())
    });
    outcome.and(streamed.map_err(Into::into))
}

/// Visits all elements in row-major order.
pub(crate) fn for_each_block(
    tensor: &Tensor,
    progress: &ProgressBar,
    mut visit: impl FnMut(Block<'_>) -> Result<()>,
) -> Result<()> {
    stream(slice::from_ref(tensor), Order::AsGiven, progress, |chunk| {
        Block::split(tensor.dtype(), chunk.bytes()).try_for_each(&mut visit)
    })
}

/// The elements at these ascending row-major positions. Pieces that hold none of them are not read.
pub(crate) fn pick(tensor: &Tensor, mut positions: &[usize]) -> Result<Vec<Number>> {
    let (width, mut start, mut needed, mut places) = (tensor.dtype().size(), 0, Vec::new(), Vec::new());
    for piece in pieces(tensor) {
        let piece = piece?;
        let end = start + piece.len();
        let (within, later) = positions.split_at(positions.partition_point(|&at| at < end));
        if !within.is_empty() {
            places.push(within.iter().map(|at| (at - start) * width).collect::<Vec<_>>());
            needed.push(piece);
        }
        (positions, start) = (later, end);
    }
    let mut picked = Vec::new();
    stream(&needed, Order::AsGiven, &ProgressBar::hidden(), |chunk| {
        let elements = places[chunk.index()]
            .iter()
            .filter_map(|at| chunk.bytes().get(at.checked_sub(chunk.offset())?..)?.get(..width));
        picked.extend(elements.flatten());
        Ok(())
    })?;
    Block { dtype: tensor.dtype(), bytes: &picked }.numbers()
}
