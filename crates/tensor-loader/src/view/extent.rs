//! Where the elements of a strided window lie.

use std::ops::Range;

use smallvec::SmallVec;

use crate::kernels::{Axis, offsets};

type Axes = SmallVec<[Axis; 6]>;

/// A non-empty window, in bytes.
pub(super) struct Extent {
    /// From the view's first element to the window's.
    pub(super) start: usize,
    pub(super) axes: Axes,
}

impl Extent {
    /// `unit` is the number of bytes in a stride of 1.
    pub(super) fn new(window: &[Range<usize>], strides: &[usize], unit: usize) -> Self {
        let start = window.iter().zip(strides).map(|(range, stride)| range.start * stride * unit).sum();
        // The stride of an axis of length 1 is never used, and may be anything.
        let long = window.iter().zip(strides).filter(|(range, _)| range.len() > 1);
        Self {
            start,
            axes: long.map(|(range, stride)| Axis { len: range.len(), stride: stride * unit }).collect(),
        }
    }

    /// From the first element to the end of the last.
    pub(super) fn span(&self, width: usize) -> usize {
        self.axes.iter().map(|axis| (axis.len - 1) * axis.stride).sum::<usize>() + width
    }

    pub(super) fn is_contiguous(&self, width: usize) -> bool {
        self.axes
            .iter()
            .rev()
            .try_fold(width, |run, axis| (axis.stride == run).then(|| run * axis.len))
            .is_some()
    }

    /// Finds the runs that hold the elements. Gaps of less than `gap` bytes stay inside a run.
    pub(super) fn runs(&self, width: usize, gap: usize) -> Runs {
        let mut order: SmallVec<[usize; 6]> = (0..self.axes.len()).collect();
        order.sort_by_key(|&axis| self.axes[axis].stride);
        let mut runs =
            Runs { len: width, steps: Axes::new(), packed: Self { start: 0, axes: self.axes.clone() } };
        for axis in order {
            let Axis { len, stride } = self.axes[axis];
            if runs.steps.is_empty() && stride < runs.len.saturating_add(gap) {
                runs.len += (len - 1) * stride;
            } else {
                runs.packed.axes[axis].stride = runs.total();
                runs.steps.insert(0, self.axes[axis]);
            }
        }
        // Axes that overlap name the same bytes again and again.
        if !runs.steps.is_empty() && runs.total() > self.span(width) {
            return self.runs(width, usize::MAX);
        }
        runs
    }
}

/// Equally long runs of bytes that together hold an extent.
pub(super) struct Runs {
    pub(super) len: usize,
    /// The axes that lead from one run to another, the widest first.
    steps: Axes,
    /// The same elements, once the runs are laid end to end.
    pub(super) packed: Extent,
}

impl Runs {
    pub(super) fn total(&self) -> usize {
        self.steps.iter().fold(self.len, |total, axis| total.saturating_mul(axis.len))
    }

    /// Counted from the extent's first element.
    pub(super) fn starts(&self) -> impl Iterator<Item = usize> {
        offsets(&self.steps)
    }
}
