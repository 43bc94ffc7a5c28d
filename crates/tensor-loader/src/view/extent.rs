//! Where the elements of a strided window lie.

use std::ops::Range;

use smallvec::SmallVec;

use crate::kernels::{Axis, file_offsets};
use crate::offsets::capped;

type Axes = SmallVec<[Axis; 6]>;

/// A non-empty window, in bytes.
pub(super) struct Extent {
    /// From the view's first element to the window's.
    pub(super) start: u64,
    pub(super) axes: Axes,
}

impl Extent {
    /// `unit` is the number of bytes in a stride of 1.
    pub(super) fn new(window: &[Range<usize>], strides: &[usize], unit: usize) -> Self {
        let start = window
            .iter()
            .zip(strides)
            .map(|(range, stride)| range.start as u64 * *stride as u64 * unit as u64)
            .sum();
        // The stride of an axis of length 1 is never used, and may be anything.
        let long = window.iter().zip(strides).filter(|(range, _)| range.len() > 1);
        Self {
            start,
            axes: long.map(|(range, stride)| Axis { len: range.len(), stride: stride * unit }).collect(),
        }
    }

    /// From the first element to the end of the last.
    pub(super) fn span(&self, width: usize) -> u64 {
        self.axes.iter().map(reach).sum::<u64>() + width as u64
    }

    /// The bytes from the first element to the last, if the view's first element is at `offset`.
    pub(super) fn range(&self, offset: u64, width: usize) -> Range<u64> {
        offset + self.start..offset + self.start + self.span(width)
    }

    pub(super) fn is_contiguous(&self, width: usize) -> bool {
        self.axes
            .iter()
            .rev()
            .try_fold(width as u64, |run, axis| (axis.stride as u64 == run).then(|| run * axis.len as u64))
            .is_some()
    }

    /// Finds the runs that hold the elements. Gaps of less than `gap` bytes stay inside a run.
    pub(super) fn runs(&self, width: usize, gap: u64) -> Runs {
        let mut order: SmallVec<[usize; 6]> = (0..self.axes.len()).collect();
        order.sort_by_key(|&axis| self.axes[axis].stride);
        let mut runs = Runs {
            len: width as u64,
            steps: Axes::new(),
            packed: Self { start: 0, axes: self.axes.clone() },
        };
        for axis in order {
            if runs.steps.is_empty() && (self.axes[axis].stride as u64) < runs.len.saturating_add(gap) {
                runs.len += reach(&self.axes[axis]);
            } else {
                runs.packed.axes[axis].stride = capped(runs.total());
                runs.steps.insert(0, self.axes[axis]);
            }
        }
        // Axes that overlap name the same bytes again and again.
        if !runs.steps.is_empty() && runs.total() > self.span(width) {
            return self.runs(width, u64::MAX);
        }
        runs
    }
}

/// From the first index of `axis` to its last.
fn reach(axis: &Axis) -> u64 {
    (axis.len as u64 - 1) * axis.stride as u64
}

/// Equally long runs of bytes that together hold an extent.
pub(super) struct Runs {
    pub(super) len: u64,
    /// The axes that lead from one run to another, the widest first.
    steps: Axes,
    /// The same elements, once the runs are laid end to end.
    pub(super) packed: Extent,
}

impl Runs {
    pub(super) fn total(&self) -> u64 {
        self.steps.iter().fold(self.len, |total, axis| total.saturating_mul(axis.len as u64))
    }

    /// Counted from the extent's first element.
    pub(super) fn starts(&self) -> impl Iterator<Item = u64> {
        file_offsets(&self.steps)
    }
}
