//! A weighted sum of views.

use std::ops::Range;

use super::cast::FUSED_BLOCK;
use super::{Identity, Recipe, Tag, View, Visit, window};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::{DType, Result, kernels};

struct Summed {
    /// Each in `float32`, with its weight.
    terms: Vec<(View, f32)>,
    divisor: f32,
}

impl Recipe for Summed {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let block_len = self.block_len(window, FUSED_BLOCK).min(window::count(window));
        let mut buffer = zeroed_vec(4 * block_len)?;
        for (block, sums) in window::split(window, block_len, 4, out) {
            let values = &mut buffer[..sums.len()];
            sums.fill(0);
            for (term, weight) in &self.terms {
                term.fill(&block, fetched, values)?;
                kernels::add_scaled(sums, values, *weight);
            }
            kernels::divide(sums, self.divisor);
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.terms.iter().try_for_each(|(term, _)| term.inputs(window, visit))
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.terms.iter().map(|(term, _)| term.block_len(window, wanted)).fold(wanted, usize::max)
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([Tag::Summed as u64, self.terms.len() as u64, self.divisor.to_bits().into()]);
        for (term, weight) in &self.terms {
            identity.push(weight.to_bits().into());
            term.identify(identity);
        }
    }
}

impl View {
    /// The sum of views of `shape`, each times its weight, over `divisor`. All is computed in `float32`.
    pub(crate) fn weighted_sum<'v>(
        shape: &[usize],
        terms: impl IntoIterator<Item = (&'v Self, f32)>,
        divisor: f32,
    ) -> Result<Self> {
        let terms = terms.into_iter().map(|(term, weight)| Ok((term.cast(DType::Float32)?, weight)));
        Self::computed(DType::Float32, shape, Summed { terms: terms.collect::<Result<_>>()?, divisor })
    }
}
