//! DoRA: a low-rank sum whose rows, or columns, are stretched to given Euclidean lengths.
//!
//! The base may be the result of another such adapter. So that a chain of them takes linear time, a window reads its
//! base once, and lines are measured whole, which measures them for every adapter below as well.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::low_rank::LowRank;
use super::window::Window;
use super::{Identity, Recipe, Tag, View, Visit};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::{DType, Result, kernels};

/// Elements that are held at a time while lines are measured.
const BLOCK: usize = 256 << 10;
/// Columns are measured at least so many at a time, which fill a cache line.
const NARROWEST_STRIP: usize = 32;
/// The bits of a factor that is not measured yet. They spell a NaN that no arithmetic makes.
const UNKNOWN: u32 = u32::MAX;

/// What is stretched as one.
#[derive(Clone, Copy)]
pub(crate) enum Lines {
    Rows,
    /// So many neighbouring columns: one, or those of an input channel of a convolution.
    Columns(usize),
}

struct Normalized {
    sum: LowRank,
    lines: Lines,
    /// One for each line.
    lengths: View,
    /// How far the result goes from the base toward the stretched sum.
    share: f32,
    /// The bits of what each line is multiplied by. Without these, each part of a line would read it all.
    factors: Mutex<Vec<u32>>,
}

fn known(factors: &[u32], lines: &Range<usize>) -> Option<Vec<f32>> {
    factors.get(lines.clone())?.iter().map(|&bits| (bits != UNKNOWN).then(|| f32::from_bits(bits))).collect()
}

impl Normalized {
    fn factors(&self) -> MutexGuard<'_, Vec<u32>> {
        self.factors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lines that `window` touches.
    fn lines_of(&self, window: &[Range<usize>]) -> Range<usize> {
        match self.lines {
            Lines::Rows => window[0].clone(),
            Lines::Columns(width) => window[1].start / width..window[1].end.div_ceil(width),
        }
    }

    fn window_of(&self, lines: &Range<usize>) -> Window {
        let mut window = self.sum.base.whole();
        match self.lines {
            Lines::Rows => window[0] = lines.clone(),
            Lines::Columns(width) => window[1] = lines.start * width..lines.end * width,
        }
        window
    }

    /// The factors of `lines`, in which the sum has these `values`.
    fn factors_from(&self, values: &[u8], lines: &Range<usize>, fetched: &Fetched<'_>) -> Result<Vec<f32>> {
        let columns = self.window_of(lines)[1].len();
        let rows = values.chunks_exact(4 * columns);
        let squares: Vec<f64> = match self.lines {
            Lines::Rows => rows.map(kernels::sum_of_squares).collect(),
            Lines::Columns(width) => {
                let mut sums = zeroed_vec(columns)?;
                rows.for_each(|row| kernels::add_squares(&mut sums, row));
                sums.chunks_exact(width).map(|sums| sums.iter().sum()).collect()
            }
        };
        let lengths = self.lengths.read_as::<f32>(std::slice::from_ref(lines), fetched)?;
        // A line of zeros has no direction, and stays as it is.
        let factor = |(length, squares): (f32, f64)| match squares {
            0.0 => 0.0,
            _ => self.share * length / squares.sqrt() as f32,
        };
        Ok(lengths.into_iter().zip(squares).map(factor).collect())
    }

    fn remember(&self, all: &mut Vec<u32>, lines: &Range<usize>, factors: &[f32]) {
        all.resize(self.lengths.len(), UNKNOWN);
        all[lines.clone()].copy_from_slice(bytemuck::cast_slice(factors));
    }

    /// Reads all of these lines, unless their factors are known.
    fn measured(&self, lines: &Range<usize>, fetched: &Fetched<'_>) -> Result<Vec<f32>> {
        // Held throughout, so that other threads wait for these lines and do not measure them too.
        let mut all = self.factors();
        if let Some(factors) = known(&all, lines) {
            return Ok(factors);
        }
        let line_len = self.sum.base.len() / self.lengths.len();
        let fewest = if let Lines::Columns(width) = self.lines { NARROWEST_STRIP.div_ceil(width) } else { 1 };
        let step = (BLOCK / line_len).max(fewest).min(lines.len());
        let (mut buffer, mut factors) = (zeroed_vec::<f32>(step * line_len)?, Vec::new());
        for start in lines.clone().step_by(step) {
            let strip = start..lines.end.min(start + step);
            let values = bytemuck::cast_slice_mut(&mut buffer[..strip.len() * line_len]);
            self.sum.fill(&self.window_of(&strip), fetched, values)?;
            factors.extend(self.factors_from(values, &strip, fetched)?);
        }
        self.remember(&mut all, lines, &factors);
        Ok(factors)
    }

    fn stretch(&self, window: &[Range<usize>], factors: &[f32], values: &mut [u8]) {
        let rows = values.chunks_exact_mut(4 * window[1].len());
        match self.lines {
            Lines::Rows => {
                rows.zip(factors)
                    .for_each(|(row, &factor)| kernels::multiply(row, std::iter::repeat(factor)));
            }
            Lines::Columns(width) => {
                let first = window[1].start / width;
                let factors: Vec<_> =
                    window[1].clone().map(|column| factors[column / width - first]).collect();
                rows.for_each(|row| kernels::multiply(row, factors.iter().copied()));
            }
        }
    }
}

impl Recipe for Normalized {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let lines = self.lines_of(window);
        let is_part = *self.window_of(&lines) != *window;
        let measured = is_part.then(|| self.measured(&lines, fetched)).transpose()?;
        self.sum.base.fill(window, fetched, out)?;
        let base = (self.share != 1.0).then(|| out.to_vec());
        self.sum.add_product(window, fetched, out)?;
        let factors = measured.map_or_else(|| self.factors_from(out, &lines, fetched), Ok)?;
        if !is_part {
            self.remember(&mut self.factors(), &lines, &factors);
        }
        self.stretch(window, &factors, out);
        if let Some(base) = base {
            kernels::add_scaled(out, &base, 1.0 - self.share);
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        let lines = self.lines_of(window);
        let is_known = known(&self.factors(), &lines).is_some();
        self.sum.inputs(&if is_known { window.into() } else { self.window_of(&lines) }, visit)?;
        self.lengths.inputs(std::slice::from_ref(&lines), visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.sum.block_len(window, wanted)
    }

    fn identify(&self, identity: &mut Identity) {
        let width = if let Lines::Columns(width) = self.lines { width } else { 0 };
        identity.extend([Tag::Normalized as u64, width as u64, self.share.to_bits().into()]);
        self.sum.identify(identity);
        self.lengths.identify(identity);
    }
}

impl LowRank {
    /// The base, moved by `share` of the way to this sum with line `i` stretched to the length `lengths[i]`. There
    /// is a length for each line.
    pub(crate) fn normalized(self, lines: Lines, lengths: &View, share: f32) -> Result<View> {
        let (base, lengths) = (self.base.clone(), lengths.reshape(&[lengths.len()])?);
        let recipe = Normalized { sum: self, lines, lengths, share, factors: Mutex::default() };
        View::computed(DType::Float32, base.shape(), recipe)
    }
}
