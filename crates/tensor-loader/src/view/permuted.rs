//! A view with its axes in another order.

use std::ops::Range;

use super::window::{self, Window};
use super::{Dims, Elements, Identity, Recipe, Run, Tag, View, Visit, row_major_strides};
use crate::Result;
use crate::error::bail;
use crate::kernels::{self, Axis};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;

/// A block takes this many elements from each row of the input, which is a whole block of any quantization.
const RUN: usize = 256;
const MAX_BLOCK: usize = 2 << 20;

/// Of a computed view. A stored one just reorders its strides.
struct Permuted {
    input: View,
    /// The input's axis behind each axis.
    axes: Dims,
}

impl Permuted {
    fn source(&self, window: &[Range<usize>]) -> Window {
        let mut source = Window::from(window);
        self.axes.iter().zip(window).for_each(|(&axis, range)| source[axis] = range.clone());
        source
    }

    /// The window's own axes that have more than one index, each with the input's axis.
    fn long_axes(&self, window: &[Range<usize>]) -> impl Iterator<Item = (usize, usize)> {
        self.axes.iter().copied().enumerate().filter(|&(own, _)| window[own].len() > 1)
    }

    fn keeps_order(&self, window: &[Range<usize>]) -> bool {
        self.long_axes(window).is_sorted_by_key(|(_, axis)| axis)
    }
}

impl Recipe for Permuted {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let source = self.source(window);
        if self.keeps_order(window) {
            return self.input.fill(&source, fetched, out);
        }
        let mut unordered = zeroed_vec(out.len())?;
        self.input.fill(&source, fetched, &mut unordered)?;
        let (width, strides) = (self.input.dtype.size(), row_major_strides(&window::shape(&source)));
        let axes =
            self.axes.iter().map(|&axis| Axis { len: source[axis].len(), stride: strides[axis] * width });
        kernels::gather(&unordered, width, axes, out);
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.input.inputs(&self.source(window), visit)
    }

    fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        if self.keeps_order(window) { self.input.run(&self.source(window)) } else { Ok(None) }
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        let along_rows = self.long_axes(window).max_by_key(|&(_, axis)| axis);
        let rows = along_rows.map_or(1, |(own, _)| window::count(&window[own + 1..]));
        self.input.block_len(&self.source(window), wanted).max(rows.saturating_mul(RUN).min(MAX_BLOCK))
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn identify(&self, identity: &mut Identity) {
        identity.push(Tag::Permuted as u64);
        identity.extend(self.axes.iter().map(|&axis| axis as u64));
        self.input.identify(identity);
    }
}

impl View {
    /// Axis `i` of the result is axis `axes[i]` of this view.
    pub(crate) fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape().len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            bail!(InvalidArgument, "{axes:?} does not name each axis of shape {:?} once", self.shape());
        }
        let reordered = |dims: &[usize]| axes.iter().map(|&axis| dims[axis]).collect::<Dims>();
        let shape = reordered(self.shape());
        match &self.elements {
            _ if axes.is_sorted() => Ok(self.clone()),
            Elements::Stored(stored) => {
                Self::stored(self.dtype, &shape, &reordered(self.strides()), stored.clone())
            }
            Elements::Computed(_) => {
                Self::computed(self.dtype, &shape, Permuted { input: self.clone(), axes: axes.into() })
            }
            Elements::Absent => Self::absent(self.dtype, &shape),
        }
    }
}
