//! The dense form of sparse tensors.

use std::ops::Range;
use std::sync::Arc;

use super::{Dims, Recipe, View, Visit, row_major_strides, window};
use crate::context::Context;
use crate::error::{bail, error};
use crate::offsets::{FileRange, capped};
use crate::source::memory::zeroed_vec;
use crate::source::{Cached, Fetched};
use crate::{Limit, Result, kernels};

/// The arrays that a sparse tensor is saved as.
#[derive(Clone)]
pub(crate) enum SparseParts {
    /// `indices[sparse axes, entries]` and `values[entries, dense…]`.
    Coordinates { indices: View, values: View },
    /// `pointers[batch…, lines + 1]`, `indices[batch…, entries]` and `values[batch…, entries, block…, dense…]`.
    Compressed { by_rows: bool, has_blocks: bool, pointers: View, indices: View, values: View },
}

impl SparseParts {
    /// The parts by PyTorch's names.
    pub(crate) fn named(self) -> Vec<(&'static str, View)> {
        match self {
            Self::Coordinates { indices, values } => vec![("indices", indices), ("values", values)],
            Self::Compressed { by_rows, pointers, indices, values, .. } => {
                let names =
                    if by_rows { ["crow_indices", "col_indices"] } else { ["ccol_indices", "row_indices"] };
                vec![(names[0], pointers), (names[1], indices), ("values", values)]
            }
        }
    }

    fn values(&self) -> &View {
        let (Self::Coordinates { values, .. } | Self::Compressed { values, .. }) = self;
        values
    }

    /// How many leading axes of `shape` are addressed by indices, if the parts' shapes agree with it.
    fn indexed_axes(&self, shape: &[usize]) -> Option<usize> {
        let (axes, dense) = match self {
            Self::Coordinates { indices, values } => {
                let (&[axes, entries], [count, dense @ ..]) = (indices.shape(), values.shape()) else {
                    return None;
                };
                (entries == *count && indices.dtype.is_integer()).then_some((axes, dense))?
            }
            Self::Compressed { by_rows, has_blocks, pointers, indices, values } => {
                let (&fences, batch) = pointers.shape().split_last()?;
                let (block, dense) = match (values.shape().strip_prefix(indices.shape())?, has_blocks) {
                    ([rows, columns, dense @ ..], true) => ([*rows, *columns], dense),
                    (dense, false) => ([1, 1], dense),
                    _ => return None,
                };
                let matrix: &[usize; 2] = shape.strip_prefix(batch)?.first_chunk()?;
                let lines = [0, 1].map(|axis| {
                    matrix[axis]
                        .checked_rem(block[axis])
                        .filter(|&rest| rest == 0)
                        .map(|_| matrix[axis] / block[axis])
                });
                let fits = indices.shape().split_last()?.1 == batch
                    && [lines[0]?, lines[1]?][usize::from(!by_rows)].checked_add(1) == Some(fences)
                    && pointers.dtype.is_integer()
                    && indices.dtype.is_integer();
                fits.then_some((batch.len() + 2, dense))?
            }
        };
        (shape.get(axes..)? == dense).then_some(axes)
    }
}

struct Sparse {
    parts: SparseParts,
    shape: Dims,
    indexed_axes: usize,
    context: Arc<Context>,
    sorted: Cached<Sorted>,
}

/// The entries in dense order, so that any window finds its own by bisection. A cell is one index of the
/// indexed axes, with all of the dense ones.
struct Sorted {
    /// The cell in the dense form, and the cell in `values`.
    cells: Vec<[u64; 2]>,
    values: Vec<u8>,
}

fn checked_index(index: i64, len: usize) -> Result<usize> {
    let valid = usize::try_from(index).ok().filter(|&index| index < len);
    valid.ok_or_else(|| error!(Malformed, "sparse index {index} is out of range for an axis of length {len}"))
}

impl Sparse {
    fn cell_len(&self) -> usize {
        self.shape[self.indexed_axes..].iter().copied().fold(1, usize::saturating_mul)
    }

    fn read_indices(&self, part: &View, fetched: &Fetched<'_>) -> Result<Vec<i64>> {
        self.context.charge(Limit::Expansion, part.len().saturating_mul(8))?;
        part.read_as(&part.whole(), fetched)
    }

    fn sort(&self, fetched: &Fetched<'_>) -> Result<Sorted> {
        let part = self.parts.values();
        let count = part.len() / self.cell_len();
        self.context.charge(Limit::Expansion, count.saturating_mul(16).saturating_add(part.byte_len()))?;
        let mut cells: Vec<[u64; 2]> = zeroed_vec(count)?;
        cells.iter_mut().enumerate().for_each(|(index, cell)| cell[1] = index as u64);
        match &self.parts {
            _ if count == 0 => {}
            SparseParts::Coordinates { indices, .. } => {
                for (along_axis, &len) in
                    self.read_indices(indices, fetched)?.chunks_exact(count).zip(&self.shape)
                {
                    for (cell, &index) in cells.iter_mut().zip(along_axis) {
                        cell[0] = cell[0] * len as u64 + checked_index(index, len)? as u64;
                    }
                }
            }
            SparseParts::Compressed { by_rows, has_blocks, pointers, indices, values } => {
                let block = values.shape()[indices.shape().len()..].first_chunk().filter(|_| *has_blocks);
                let lists = [self.read_indices(pointers, fetched)?, self.read_indices(indices, fetched)?];
                let entries = indices.shape()[self.indexed_axes - 2];
                self.place_compressed(*by_rows, *block.unwrap_or(&[1, 1]), entries, lists, &mut cells)?;
            }
        }
        cells.sort_unstable();
        let mut values = zeroed_vec(part.byte_len())?;
        part.fill(&part.whole(), fetched, &mut values)?;
        Ok(Sorted { cells, values })
    }

    fn place_compressed(
        &self,
        by_rows: bool,
        [height, width]: [usize; 2],
        entries: usize,
        [pointers, indices]: [Vec<i64>; 2],
        cells: &mut [[u64; 2]],
    ) -> Result<()> {
        let (rows, columns) = (self.shape[self.indexed_axes - 2], self.shape[self.indexed_axes - 1]);
        let (lines, across) =
            if by_rows { (rows / height, columns / width) } else { (columns / width, rows / height) };
        let mut blocks = cells.chunks_exact_mut(height * width);
        for (batch, (fences, indices)) in
            pointers.chunks_exact(lines + 1).zip(indices.chunks_exact(entries)).enumerate()
        {
            if fences[0] != 0 || fences[lines] != entries as i64 || !fences.is_sorted() {
                bail!(Malformed, "the compressed sparse indices do not rise from 0 to {entries}");
            }
            for (line, fence) in fences.windows(2).enumerate() {
                for (&index, block) in indices[fence[0] as usize..fence[1] as usize].iter().zip(&mut blocks) {
                    let index = checked_index(index, across)?;
                    let (row, column) = if by_rows { (line, index) } else { (index, line) };
                    for (inner, cell) in block.iter_mut().enumerate() {
                        let dense_row = batch as u64 * rows as u64 + (row * height + inner / width) as u64;
                        cell[0] = dense_row * columns as u64 + (column * width + inner % width) as u64;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Recipe for Sparse {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let Sorted { cells, values } = self.sorted.get_or_make(|| self.sort(fetched))?;
        let (dtype, cell_len) = (self.parts.values().dtype, self.cell_len() as u64);
        let in_bytes =
            |range: Range<u64>| capped(range.start) * dtype.size()..capped(range.end) * dtype.size();
        out.fill(0);
        let mut filled = 0;
        for run in window::runs_u64(window, &self.shape) {
            let first = cells.partition_point(|&[cell, _]| cell < run.start / cell_len);
            for &[cell, value] in cells[first..].iter().take_while(|&&[cell, _]| cell * cell_len < run.end) {
                let start = run.start.max(cell * cell_len);
                let len = run.end.min((cell + 1) * cell_len) - start;
                let (to, from) = (filled + start - run.start, value * cell_len + start - cell * cell_len);
                kernels::add(&mut out[in_bytes(to..to + len)], &values[in_bytes(from..from + len)], dtype);
            }
            filled += run.size();
        }
        Ok(())
    }

    /// It counts within a cell, and within one index of the first axis, in a `usize`.
    fn takes_any_size(&self) -> bool {
        self.cell_len() < usize::MAX && !row_major_strides(&self.shape).contains(&usize::MAX)
    }

    /// Entries may be stored in any order, so the first window needs them all, and later ones none.
    fn inputs(&self, _window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        if self.sorted.get().is_some() {
            return Ok(());
        }
        self.parts.clone().named().iter().try_for_each(|(_, part)| part.inputs(&part.whole(), visit))
    }
}

impl View {
    /// Checks the shapes of the parts now, and their indices on the first read.
    pub(crate) fn sparse(context: &Arc<Context>, shape: &[usize], parts: SparseParts) -> Result<Self> {
        let Some(indexed_axes) = parts.indexed_axes(shape) else {
            bail!(Malformed, "the sparse indices and values do not match the shape {shape:?}");
        };
        let dtype = parts.values().dtype;
        if !parts.values().has_data() {
            return Self::absent(dtype, shape);
        }
        let recipe = Sparse {
            parts,
            shape: shape.into(),
            indexed_axes,
            context: context.clone(),
            sorted: Cached::default(),
        };
        Self::computed(dtype, shape, recipe)
    }
}
