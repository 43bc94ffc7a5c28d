//! Python's basic indexing, as lazy views.

use super::Tensor;
use crate::error::error;
use crate::{Error, Result};

/// What stands between two commas of `tensor[…]` in NumPy or PyTorch. Negative positions count from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// One position. Its axis goes away.
    At(i64),
    /// `start:end:step`, cut to fit its axis.
    Slice {
        /// The first position, or else 0.
        start: Option<i64>,
        /// The position before which it stops, or else the end.
        end: Option<i64>,
        /// At least 1.
        step: usize,
    },
    /// `...`: all of as many axes as the other indices leave.
    Ellipsis,
    /// `None`: a new axis of length 1.
    NewAxis,
}

impl Tensor {
    /// What `tensor[indices]` is in NumPy. Axes after the last index stay whole.
    ///
    /// ```
    /// use tensor_loader::{Index, Tensor};
    ///
    /// let matrix = Tensor::from_slice("w", &[1u8, 2, 3, 4, 5, 6], &[2, 3])?;
    /// let every_other = Index::Slice { start: None, end: None, step: 2 };
    /// assert_eq!(matrix.index(&[Index::At(-1), every_other])?.to_vec::<u8>()?, [4, 6]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if the indices name no part of the shape, where Python raises
    /// `IndexError`. Otherwise as [`narrow`](Self::narrow), and if a step is 0.
    pub fn index(&self, indices: &[Index]) -> Result<Self> {
        let lens = self.shape();
        if indices.iter().filter(|&&index| index == Index::Ellipsis).count() > 1 {
            return Err(self.here(error!(NotFound, "an index can have only one `...`")));
        }
        let given =
            indices.iter().filter(|index| matches!(index, Index::At(_) | Index::Slice { .. })).count();
        let Some(spare) = lens.len().checked_sub(given) else {
            return Err(self.here(error!(NotFound, "the index has {given} axes, but the shape is {lens:?}")));
        };

        // The view keeps every axis until the end, when it is given the shape that the indices ask for.
        let (mut view, mut shape, mut axis) = (self.clone(), Vec::new(), 0);
        for &index in indices {
            let len = lens.get(axis).map_or(0, |&len| len as i128);
            let from_front = |at: i64| i128::from(at) + if at < 0 { len } else { 0 };
            match index {
                Index::NewAxis => shape.push(1),
                Index::Ellipsis => {
                    shape.extend(&lens[axis..][..spare]);
                    axis += spare;
                }
                Index::At(at) if (0..len).contains(&from_front(at)) => {
                    view = view.every(axis, from_front(at) as usize, 1, 1)?;
                    axis += 1;
                }
                Index::At(at) => return Err(self.outside(at, axis)),
                Index::Slice { step: 0, .. } => {
                    return Err(self.here(error!(InvalidArgument, "a step must be positive")));
                }
                Index::Slice { start, end, step } => {
                    let start = start.map_or(0, from_front).clamp(0, len);
                    let count =
                        ((end.map_or(len, from_front).clamp(start, len) - start) as usize).div_ceil(step);
                    view = view.every(axis, start as usize, step, count)?;
                    shape.push(count);
                    axis += 1;
                }
            }
        }
        shape.extend(&lens[axis..]);
        if shape == view.shape() { Ok(view) } else { view.reshape(&shape) }
    }

    /// The given positions along `axis`, in their order, as NumPy's `take` gives them. Reading it fetches only those.
    ///
    /// ```
    /// let matrix = tensor_loader::Tensor::from_slice("w", &[1u8, 2, 3, 4, 5, 6], &[3, 2])?;
    /// assert_eq!(matrix.take(0, &[-1, 0])?.to_vec::<u8>()?, [5, 6, 1, 2]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`index`](Self::index).
    pub fn take(&self, axis: usize, positions: &[i64]) -> Result<Self> {
        let (nothing, lens) = (self.narrow(axis, ..0)?, self.shape());
        let from_front = |&at: &i64| {
            let place = i128::from(at) + if at < 0 { lens[axis] as i128 } else { 0 };
            usize::try_from(place)
                .ok()
                .filter(|&place| place < lens[axis])
                .ok_or_else(|| self.outside(at, axis))
        };
        let positions = positions.iter().map(from_front).collect::<Result<Vec<_>>>()?;
        let runs =
            positions.chunk_by(|a, b| a + 1 == *b).map(|run| self.narrow(axis, run[0]..run[0] + run.len()));
        match &runs.collect::<Result<Vec<_>>>()?[..] {
            [] => Ok(nothing),
            [run] => Ok(run.clone()),
            runs => Self::concat(runs, axis),
        }
    }

    fn outside(&self, at: i64, axis: usize) -> Error {
        self.here(error!(NotFound, "the index {at} lies outside axis {axis} of the shape {:?}", self.shape()))
    }

    /// `count` positions along `axis`, `step` apart.
    fn every(&self, axis: usize, start: usize, step: usize, count: usize) -> Result<Self> {
        if step == 1 || count <= 1 {
            return self.narrow(axis, start..start + count);
        }
        // Each position but the last begins a whole group of `step`.
        let last = start + (count - 1) * step;
        let with_axis = |lens: &[usize]| [&self.shape()[..axis], lens, &self.shape()[axis + 1..]].concat();
        let groups = self.narrow(axis, start..last)?.reshape(&with_axis(&[count - 1, step]))?;
        let firsts = groups.narrow(axis + 1, ..1)?.reshape(&with_axis(&[count - 1]))?;
        Self::concat(&[firsts, self.narrow(axis, last..=last)?], axis)
    }
}
