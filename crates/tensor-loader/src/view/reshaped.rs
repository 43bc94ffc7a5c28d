//! The same elements, in the same order, under another shape.

use std::ops::Range;

use super::cast::FUSED_BLOCK;
use super::window::{self, Window};
use super::{Dims, Elements, Identity, Recipe, Run, Tag, View, Visit, row_major_strides};
use crate::Result;
use crate::error::bail;
use crate::kernels::{self, Axis};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;

/// Last axes of at most this many elements together are read whole. A window on one of two interleaved
/// matrices would otherwise read its input an element at a time.
const SHORT_ROW: usize = 16;

/// Of a view whose strides cannot express the shape.
struct Reshaped {
    input: View,
    shape: Dims,
}

/// Each pair of axes from which on both shapes have equally many elements, from the last to `(0, 0)`. Between
/// two such seams, axes of one shape are regrouped into axes of the other. Neither shape is empty.
fn seams<'s>(ours: &'s [usize], theirs: &'s [usize]) -> impl Iterator<Item = (usize, usize)> + 's {
    let next = |&(mut our_axis, mut their_axis): &(usize, usize)| {
        if our_axis == 0 || their_axis == 0 {
            return (our_axis + their_axis > 0).then_some((0, 0));
        }
        (our_axis, their_axis) = (our_axis - 1, their_axis - 1);
        let (mut our_count, mut their_count) = (ours[our_axis], theirs[their_axis]);
        while our_count != their_count {
            if our_count < their_count {
                our_axis -= 1;
                our_count *= ours[our_axis];
            } else {
                their_axis -= 1;
                their_count *= theirs[their_axis];
            }
        }
        Some((our_axis, their_axis))
    };
    std::iter::successors(next(&(ours.len(), theirs.len())), next)
}

/// The boxes in shape `theirs` that hold the elements of `window` in shape `ours`, in order.
fn regrouped(
    window: &[Range<usize>],
    ours: &[usize],
    theirs: &[usize],
) -> impl Iterator<Item = Window> + use<> {
    let (theirs, strides) = (Dims::from(theirs), row_major_strides(theirs));
    let (mut runs, mut run) = (window::runs(window, ours), 0..0);
    std::iter::from_fn(move || {
        if run.is_empty() {
            run = runs.next()?;
        }
        // The largest box that starts the run: single indices, then a range, then whole axes.
        let cut = strides.iter().position(|&stride| run.start % stride == 0 && stride <= run.len());
        let range = |(axis, (&len, &stride)): (usize, (&usize, &usize))| {
            let index = run.start / stride % len;
            index..if Some(axis) < cut { index + 1 } else { len.min(index + run.len() / stride) }
        };
        let found: Window = theirs.iter().zip(&strides).enumerate().map(range).collect();
        run.start += window::count(&found);
        Some(found)
    })
}

impl Reshaped {
    /// The windows of the input that hold `window`, in order: as few as the shapes allow.
    fn sources(&self, window: &[Range<usize>]) -> impl Iterator<Item = Window> + use<> {
        let (ours, theirs) = (&*self.shape, self.input.shape());
        let (mut ends, mut inner) = ((ours.len(), theirs.len()), Window::new());
        for starts in seams(ours, theirs) {
            let group = starts.0..ends.0;
            let mut boxes = regrouped(&window[group.clone()], &ours[group], &theirs[starts.1..ends.1]);
            let (Some(only), None) = (boxes.next(), boxes.next()) else { break };
            inner.insert_many(0, only);
            ends = starts;
        }
        regrouped(&window[..ends.0], &ours[..ends.0], &theirs[..ends.1]).map(move |mut outer| {
            outer.extend(inner.iter().cloned());
            outer
        })
    }

    /// The window with its short last axes made whole.
    fn widened(&self, window: &[Range<usize>]) -> Window {
        let (mut wide, mut row) = (Window::from(window), 1);
        for (range, &len) in wide.iter_mut().zip(&self.shape).rev() {
            row *= len;
            if row > SHORT_ROW {
                break;
            }
            *range = 0..len;
        }
        wide
    }

    fn fill_exactly(&self, window: &[Range<usize>], fetched: &Fetched<'_>, mut out: &mut [u8]) -> Result<()> {
        for source in self.sources(window) {
            let part;
            (part, out) = out.split_at_mut(window::count(&source) * self.input.dtype.size());
            self.input.fill(&source, fetched, part)?;
        }
        Ok(())
    }
}

impl Recipe for Reshaped {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        if *self.widened(window) == *window {
            return self.fill_exactly(window, fetched, out);
        }
        let width = self.input.dtype.size();
        for (block, out) in window::split(window, FUSED_BLOCK, width, out) {
            let wide = self.widened(&block);
            let mut rows = zeroed_vec(window::count(&wide) * width)?;
            self.fill_exactly(&wide, fetched, &mut rows)?;
            let (kept, strides) = (window::relative(&block, &wide), row_major_strides(&window::shape(&wide)));
            let axes = kept.iter().zip(&strides);
            let first: usize = axes.clone().map(|(range, stride)| range.start * stride * width).sum();
            let axes = axes.map(|(range, stride)| Axis { len: range.len(), stride: stride * width });
            kernels::gather(&rows[first..], width, axes, out);
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.sources(&self.widened(window)).try_for_each(|source| self.input.inputs(&source, visit))
    }

    fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        let mut joined: Option<Run<'_>> = None;
        for source in self.sources(window) {
            match (&mut joined, self.input.run(&source)?) {
                (None, Some(first)) => joined = Some(first),
                (Some((storage, range)), Some((other, next)))
                    if storage.id() == other.id() && range.end == next.start =>
                {
                    range.end = next.end;
                }
                _ => return Ok(None),
            }
        }
        Ok(joined)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        // A run starts with up to one small box for each axis, before the box that holds most of it.
        let sources = self.sources(window).take(self.input.shape().len());
        sources.map(|source| self.input.block_len(&source, wanted)).fold(wanted, usize::max)
    }

    /// It counts elements through the whole shape, but not their bytes.
    fn takes_any_size(&self) -> bool {
        self.input.len() < usize::MAX
    }

    fn identify(&self, identity: &mut Identity) {
        identity.push(Tag::Reshaped as u64);
        self.input.identify(identity);
    }
}

impl View {
    pub(crate) fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if shape.iter().try_fold(1, |count: u64, &len| count.checked_mul(len as u64)) != Some(self.len_u64())
        {
            bail!(
                InvalidArgument,
                "shape {shape:?} does not have the {} elements of {:?}",
                self.len_u64(),
                self.shape()
            );
        }
        match &self.elements {
            _ if shape == self.shape() => return Ok(self.clone()),
            Elements::Absent => return Self::absent(self.dtype, shape),
            Elements::Stored(stored) => {
                if let Some(strides) = self.strides_for(shape) {
                    return Self::stored(self.dtype, shape, &strides, stored.clone());
                }
            }
            Elements::Computed(_) => {}
        }
        Self::computed(self.dtype, shape, Reshaped { input: self.clone(), shape: shape.into() })
    }

    /// The strides under which `shape` meets this view's elements in order, if there are any.
    fn strides_for(&self, shape: &[usize]) -> Option<Dims> {
        let mut strides = row_major_strides(shape);
        if self.is_contiguous() {
            return Some(strides);
        }
        if self.len() == usize::MAX {
            return None;
        }
        let mut ends = (shape.len(), self.shape().len());
        for starts in seams(shape, self.shape()) {
            // The axes that are regrouped must step as one.
            let theirs = (starts.1..ends.1).rev().map(|axis| (self.shape()[axis], self.strides()[axis]));
            let mut long = theirs.filter(|&(len, _)| len > 1).peekable();
            let mut step = long.peek().map_or(1, |&(_, stride)| stride);
            long.try_fold(step, |next, (len, stride)| (stride == next).then(|| stride.saturating_mul(len)))?;
            for axis in (starts.0..ends.0).rev() {
                (strides[axis], step) = (step, step.saturating_mul(shape[axis]));
            }
            ends = starts;
        }
        Some(strides)
    }
}
