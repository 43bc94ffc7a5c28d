use std::ops::Range;

use super::window::Window;
use super::{Dims, Elements, Identity, Recipe, Run, Stored, Tag, View, Visit};
use crate::Result;
use crate::error::bail;
use crate::source::Fetched;

/// A part of a computed view. A stored view just moves its offset.
struct Narrowed {
    input: View,
    axis: usize,
    start: usize,
}

impl Narrowed {
    fn shifted(&self, window: &[Range<usize>]) -> Window {
        let mut window = Window::from(window);
        let range = &mut window[self.axis];
        *range = range.start + self.start..range.end + self.start;
        window
    }
}

impl Recipe for Narrowed {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.input.fill(&self.shifted(window), fetched, out)
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.input.inputs(&self.shifted(window), visit)
    }

    fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        self.input.run(&self.shifted(window))
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(&self.shifted(window), wanted)
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([Tag::Narrowed as u64, self.axis as u64, self.start as u64]);
        self.input.identify(identity);
    }
}

impl View {
    pub(crate) fn narrow(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let mut shape = Dims::from(self.shape());
        match shape.get_mut(axis) {
            Some(len) if range.start <= range.end && range.end <= *len => *len = range.len(),
            Some(len) => bail!(InvalidArgument, "{range:?} is out of range for axis {axis} of length {len}"),
            None => bail!(InvalidArgument, "there is no axis {axis} in shape {:?}", self.shape()),
        }
        match &self.elements {
            Elements::Stored(stored) => {
                let skipped = if range.is_empty() {
                    0
                } else {
                    range.start as u64 * self.strides()[axis] as u64 * self.dtype.size() as u64
                };
                let stored = Stored { offset: stored.offset + skipped, ..stored.clone() };
                Self::stored(self.dtype, &shape, self.strides(), stored)
            }
            Elements::Computed(_) => {
                Self::computed(self.dtype, &shape, Narrowed { input: self.clone(), axis, start: range.start })
            }
            Elements::Absent => Self::absent(self.dtype, &shape),
        }
    }
}
