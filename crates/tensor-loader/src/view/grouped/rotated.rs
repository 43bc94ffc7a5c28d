//! Values that were rotated before they were quantized, so that no outlier takes all of a scale.

use std::ops::Range;

use super::BAND;
use crate::error::bail;
use crate::kernels::rotate;
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::view::window::{self, Window};
use crate::view::{Recipe, View, Visit};
use crate::{DType, Result};

struct Rotated {
    input: View,
    len: usize,
}

impl Rotated {
    /// The whole runs that hold `window`.
    fn widened(&self, window: &[Range<usize>]) -> Window {
        let mut wide = Window::from(window);
        if let Some(columns) = wide.last_mut() {
            *columns = columns.start / self.len * self.len..columns.end.next_multiple_of(self.len);
        }
        wide
    }
}

impl Recipe for Rotated {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let last = window.len() - 1;
        let row = self.widened(window)[last].len();
        let rows = (self.input.block_len(&self.widened(window), BAND) / row).max(1);
        for (band, out) in window::split(window, rows.saturating_mul(window[last].len()), 4, out) {
            let wide = self.widened(&band);
            if wide == band {
                self.input.fill(&band, fetched, out)?;
                rotate(out, self.len);
                continue;
            }
            let mut values = zeroed_vec(4 * window::count(&wide))?;
            self.input.fill(&wide, fetched, &mut values)?;
            rotate(&mut values, self.len);
            let (skipped, kept) = (4 * (band[last].start - wide[last].start), 4 * band[last].len());
            for (row, out) in values.chunks_exact(4 * row).zip(out.chunks_exact_mut(kept)) {
                out.copy_from_slice(&row[skipped..][..kept]);
            }
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.input.inputs(&self.widened(window), visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(&self.widened(window), wanted)
    }
}

impl View {
    /// Multiplies each run of `len` along the last axis by the regular Hadamard matrix, which is its own inverse.
    pub(crate) fn rotated(&self, len: usize) -> Result<Self> {
        if !(16..=BAND).contains(&len) || !len.is_power_of_two() || len.ilog2() % 2 == 1 {
            bail!(
                Unsupported,
                "a rotation of {len} values is not supported, only of a power of 4 from 16 to {BAND}"
            );
        }
        if !self.shape().last().is_some_and(|row| row.is_multiple_of(len)) {
            bail!(Malformed, "values of shape {:?} do not fall into rotated runs of {len}", self.shape());
        }
        Self::computed(DType::Float32, self.shape(), Rotated { input: self.cast(DType::Float32)?, len })
    }
}
