//! A matrix whose rows, or columns, are stretched to given Euclidean lengths.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::window::{self, Window};
use super::{Identity, Recipe, Tag, View, Visit};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::{DType, Result, kernels};

/// Elements that are held at a time while lengths are measured.
const BLOCK: usize = 256 << 10;

struct Normalized {
    /// In `float32`.
    input: View,
    /// One for each index of `axis`. That row or column is called a line.
    lengths: View,
    axis: usize,
    /// What each line is multiplied by, as far as known. Without these, each part of a line would read it all.
    factors: Mutex<Vec<Option<f32>>>,
}

impl Normalized {
    fn known(&self) -> MutexGuard<'_, Vec<Option<f32>>> {
        self.factors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All of the lines that `window` touches.
    fn whole_lines(&self, window: &[Range<usize>]) -> Window {
        let mut lines = self.input.whole();
        lines[self.axis] = window[self.axis].clone();
        lines
    }

    /// Adds the squares of some whole rows of a window to the sums of the window's lines.
    fn add_squares(&self, sums: &mut [f64], first_row: usize, rows: &[u8], columns: usize) {
        for (number, row) in rows.chunks_exact(4 * columns).enumerate() {
            match self.axis {
                0 => sums[first_row + number] = kernels::sum_of_squares(row),
                _ => kernels::add_squares(sums, row),
            }
        }
    }

    fn factors_from(&self, sums: &[f64], lines: &Range<usize>, fetched: &Fetched<'_>) -> Result<Vec<f32>> {
        let lengths = self.lengths.read_as::<f32>(std::slice::from_ref(lines), fetched)?;
        Ok(lengths.iter().zip(sums).map(|(length, sum)| length / sum.sqrt() as f32).collect())
    }

    /// The factors of the lines of `window`, which has these `values`.
    fn factors(&self, window: &[Range<usize>], values: &[u8], fetched: &Fetched<'_>) -> Result<Vec<f32>> {
        let (lines, whole) = (&window[self.axis], self.whole_lines(window));
        let (mut sums, columns) = (zeroed_vec(lines.len())?, whole[1].len());
        if *whole == *window {
            self.add_squares(&mut sums, 0, values, columns);
            return self.factors_from(&sums, lines, fetched);
        }
        // Held throughout, so that other threads wait for these lines and do not measure them too.
        let mut known = self.known();
        if let Some(factors) = known.get(lines.clone()).and_then(|known| known.iter().copied().collect()) {
            return Ok(factors);
        }
        let block_len = BLOCK.max(columns).min(window::count(&whole));
        let mut buffer = zeroed_vec(4 * block_len)?;
        for block in window::blocks(&whole, block_len) {
            let rows = &mut buffer[..4 * window::count(&block)];
            self.input.fill(&block, fetched, rows)?;
            self.add_squares(&mut sums, block[0].start - whole[0].start, rows, columns);
        }
        let factors = self.factors_from(&sums, lines, fetched)?;
        known.resize(self.lengths.len(), None);
        known[lines.clone()].iter_mut().zip(&factors).for_each(|(known, &factor)| *known = Some(factor));
        Ok(factors)
    }
}

impl Recipe for Normalized {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.input.fill(window, fetched, out)?;
        let factors = self.factors(window, out, fetched)?;
        for (number, row) in out.chunks_exact_mut(4 * window[1].len()).enumerate() {
            match self.axis {
                0 => kernels::multiply(row, std::iter::repeat(factors[number])),
                _ => kernels::multiply(row, factors.iter().copied()),
            }
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        let lines = &window[self.axis];
        let is_known = self.known().get(lines.clone()).is_some_and(|known| !known.contains(&None));
        self.input.inputs(&if is_known { window.into() } else { self.whole_lines(window) }, visit)?;
        self.lengths.inputs(std::slice::from_ref(lines), visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(window, wanted)
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([Tag::Normalized as u64, self.axis as u64]);
        self.input.identify(identity);
        self.lengths.identify(identity);
    }
}

impl View {
    /// This matrix in `float32`, with what lies at index `i` of `axis` stretched to the length `lengths[i]`.
    pub(crate) fn normalized(&self, axis: usize, lengths: &Self) -> Result<Self> {
        let (input, lengths) = (self.cast(DType::Float32)?, lengths.reshape(&[self.shape()[axis]])?);
        Self::computed(
            DType::Float32,
            self.shape(),
            Normalized { input, lengths, axis, factors: Mutex::default() },
        )
    }
}
