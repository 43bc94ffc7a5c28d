//! Pruned tensors. The schema allows any order of dense and compressed axes, and converters write compressed rows.

use std::ops::Range;

use super::flatbuffer::{Flatbuffer, Table};
use super::{Data, TensorType};
use crate::{Error, Result, shape};

/// The blocks of a matrix that are not all zeros, row by row. The matrix has the tensor's last axis as its
/// columns, and all other axes as its rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sparse {
    /// The rows and the columns of the matrix.
    pub matrix: [u64; 2],
    /// Those of a block.
    pub block: [u64; 2],
    /// How many blocks come before each row of blocks, and at last how many there are.
    pub pointers: Numbers,
    /// The place of each block in its row, counted in blocks.
    pub columns: Numbers,
    /// The range of the file with the elements of the blocks, as in [`Data::Raw`].
    pub values: Range<u64>,
}

/// Integers in the file.
#[derive(Clone, Debug)]
pub struct Numbers {
    /// `int32`, `uint16` or `uint8`.
    pub tensor_type: TensorType,
    /// Where they lie.
    pub range: Range<u64>,
    /// How many they are.
    pub count: u64,
}

/// `position` is that of a tensor's table of sparsity.
pub(super) fn read(
    file: &mut Flatbuffer<'_>,
    position: u64,
    shape: &[u64],
    bits: u8,
    values: Range<u64>,
) -> Result<Data> {
    let parameters = file.tables(vec![Some(position)])?;
    let mut axes = |slot| -> Result<Vec<usize>> {
        let bytes = file.contents(&parameters, slot, 4)?.remove(0);
        Ok(bytes.as_chunks().0.iter().map(|&axis| u32::from_le_bytes(axis) as usize).collect())
    };
    let (order, blocked) = (axes(0)?, axes(1)?);
    let levels = file.list(&parameters[0], 2)?;
    let is_in_order = order.into_iter().eq(0..levels.len());
    let Some(block) = block_of_rows(shape, &blocked, &levels).filter(|_| is_in_order) else {
        return Ok(Data::Unsupported("a sparse tensor that is not in compressed rows".into()));
    };
    let last = shape.len() - 1;
    let (pointers, columns) = (numbers(file, &levels[last], 2)?, numbers(file, &levels[last], 4)?);
    let needed = shape::size(&[columns.count, block[0], block[1]], bits)?.div_ceil(8);
    shape::require(needed, values.end - values.start, "bytes")?;
    let matrix = [shape::size(&shape[..last], 1)?, shape[last]];
    Ok(Data::Sparse(Sparse { matrix, block, pointers, columns, values }))
}

/// There is a level for each axis, and then one for each axis of a block, which `blocked` names.
fn block_of_rows(shape: &[u64], blocked: &[usize], levels: &[Table]) -> Option<[u64; 2]> {
    let last = shape.len().checked_sub(1)?;
    let only_last_is_compressed =
        levels.iter().enumerate().all(|(at, level)| level.scalar(0) as u8 == u8::from(at == last));
    if !only_last_is_compressed || levels.len() != shape.len() + blocked.len() {
        return None;
    }
    let len = |at: usize| u64::from(levels[shape.len() + at].scalar(1) as u32);
    // Only then are neighbours along the axis neighbours among the rows.
    let is_of_rows = |axis: usize| {
        axis < last && shape[axis].is_multiple_of(len(0)) && shape[axis + 1..last].iter().all(|&len| len == 1)
    };
    match *blocked {
        [] => Some([1, 1]),
        [columns] if columns == last => Some([1, len(0)]),
        [rows] if is_of_rows(rows) => Some([len(0), 1]),
        [rows, columns] if is_of_rows(rows) && columns == last => Some([len(0), len(1)]),
        _ => None,
    }
}

/// A union: its kind is in `slot`, and its table in the next one.
fn numbers(file: &mut Flatbuffer<'_>, level: &Table, slot: usize) -> Result<Numbers> {
    let (tensor_type, width) = match level.scalar(slot) as u8 {
        1 => (TensorType(2), 4),
        2 => (TensorType(16), 2),
        3 => (TensorType(3), 1),
        _ => return Err(Error::malformed("its sparse indices are missing")),
    };
    let table = file.tables(vec![level.child(slot + 1)])?;
    let range = file.vectors(&table, 0, width)?.remove(0);
    Ok(Numbers { tensor_type, count: (range.end - range.start) / width, range })
}
