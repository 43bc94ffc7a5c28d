//! The elements of a view, as a tensor of their own.

use std::ops::Range;

use super::{Recipe, Run, View, Visit};
use crate::Result;
use crate::source::Fetched;

/// It is known by its address, and so is tied to no other view.
struct Apart(View);

impl Recipe for Apart {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.0.fill(window, fetched, out)
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.0.inputs(window, visit)
    }

    fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        self.0.run(window)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.0.block_len(window, wanted)
    }
}

impl View {
    /// The same elements, which a writer no longer takes for a second name of this view.
    pub(crate) fn apart(&self) -> Result<Self> {
        Self::computed(self.dtype, self.shape(), Apart(self.clone()))
    }
}
