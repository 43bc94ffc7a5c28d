//! The summary and the histogram of a tensor's finite values.

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::{DType, Tensor};

use super::notation::Notation;
use crate::elements::{Block, Sample, Summary, for_each_block};
use crate::output;

const BINS: usize = 16;
/// Fewer values are all on the screen already.
const FEWEST_FOR_HISTOGRAM: u64 = 33;

pub(super) struct Statistics {
    pub(super) summary: Summary,
    pub(super) histogram: Vec<Bin>,
}

pub(super) struct Bin {
    pub(super) start: String,
    pub(super) count: u64,
}

/// Takes values, each of which occurs this many times.
type Visit<'v, T> = &'v mut dyn FnMut(&[T], u64);

impl Statistics {
    /// `None` where there is nothing to sum up.
    pub(super) fn of(tensor: &Tensor) -> Result<Option<Self>> {
        let dtype = tensor.dtype();
        let Some(empty) = Summary::of(tensor).filter(|_| tensor.len() > 1) else { return Ok(None) };
        let passes = if dtype.size() <= 2 { 1 } else { 2 };
        let progress = output::progress("reading", (tensor.byte_len() as u64).saturating_mul(passes));
        let statistics = match dtype {
            _ if dtype.size() <= 2 => Self::by_counting(tensor, empty, &progress),
            _ if dtype.is_complex() => {
                Self::by_reading::<f64>(tensor, empty, &progress, |block| block.magnitudes())
            }
            _ if dtype.is_float() => Self::by_reading::<f64>(tensor, empty, &progress, |block| block.widen()),
            DType::UInt64 => Self::by_reading::<u64>(tensor, empty, &progress, |block| block.widen()),
            _ => Self::by_reading::<i64>(tensor, empty, &progress, |block| block.widen()),
        };
        statistics.map(Some)
    }

    fn by_reading<T: Sample>(
        tensor: &Tensor,
        empty: Summary,
        progress: &ProgressBar,
        decode: impl Fn(Block<'_>) -> Result<Vec<T>>,
    ) -> Result<Self> {
        Self::new(tensor, empty, |visit| {
            for_each_block(tensor, progress, |block| decode(block).map(|values| visit(&values, 1)))
        })
    }

    /// A narrow type has few bit patterns. Counting them takes one pass, in which nothing is converted.
    fn by_counting(tensor: &Tensor, empty: Summary, progress: &ProgressBar) -> Result<Self> {
        let dtype = tensor.dtype();
        let counts = match dtype.size() {
            1 => count_patterns::<1>(tensor, progress)?,
            _ => count_patterns::<2>(tensor, progress)?,
        };
        let patterns =
            (0..counts.len()).flat_map(|pattern| pattern.to_le_bytes().into_iter().take(dtype.size()));
        let values: Vec<f64> = Block { dtype, bytes: &patterns.collect::<Vec<_>>() }.widen()?;
        Self::new(tensor, empty, |visit| {
            let occurring = values.iter().zip(&counts).filter(|&(_, &count)| count > 0);
            occurring.for_each(|(&value, &count)| visit(&[value], count));
            Ok(())
        })
    }

    fn new<T: Sample>(
        tensor: &Tensor,
        mut summary: Summary,
        each: impl Fn(Visit<'_, T>) -> Result<()>,
    ) -> Result<Self> {
        each(&mut |values, times| summary.add(values, times))?;
        let is_whole = !tensor.dtype().is_float() && !tensor.dtype().is_complex();
        let histogram = match summary.extremes.map(|extremes| extremes.map(|number| number.parts()[0])) {
            Some([min, max]) if min < max && summary.finite >= FEWEST_FOR_HISTOGRAM => {
                histogram([min, max], is_whole, each)?
            }
            _ => Vec::new(),
        };
        Ok(Self { summary, histogram })
    }
}

fn count_patterns<const WIDTH: usize>(tensor: &Tensor, progress: &ProgressBar) -> Result<Vec<u64>> {
    // Neighbours are often equal, and with one counter each increment would wait for the one before.
    const LANES: usize = 8;
    let mut counts = vec![[0u64; LANES]; 1 << (8 * WIDTH)];
    let pattern =
        |bytes: &[u8; WIDTH]| bytes.iter().rev().fold(0, |pattern, &byte| pattern << 8 | usize::from(byte));
    for_each_block(tensor, progress, |block| {
        let (groups, rest) = block.bytes.as_chunks::<WIDTH>().0.as_chunks::<LANES>();
        for group in groups {
            group.iter().enumerate().for_each(|(lane, element)| counts[pattern(element)][lane] += 1);
        }
        rest.iter().for_each(|element| counts[pattern(element)][0] += 1);
        Ok(())
    })?;
    Ok(counts.iter().map(|lanes| lanes.iter().sum()).collect())
}

fn histogram<T: Sample>(
    [min, max]: [f64; 2],
    is_whole: bool,
    each: impl Fn(Visit<'_, T>) -> Result<()>,
) -> Result<Vec<Bin>> {
    // Dividing before subtracting keeps the whole range of `f64` from overflowing.
    let fraction = |value: f64| value / BINS as f64;
    let (step, bins, notation) = if is_whole {
        let step = fraction(max - min + 1.0).ceil();
        (step, ((max - min) / step) as usize + 1, Notation::Fixed { decimals: 0 })
    } else {
        let step = (fraction(max) - fraction(min)).max(f64::MIN_POSITIVE);
        (step, BINS, Notation::resolving(step, min.abs().max(max.abs())))
    };
    let mut counts = vec![0; bins];
    each(&mut |values, times| {
        for value in values.iter().map(|value| value.approximate()).filter(|value| value.is_finite()) {
            let bin = (fraction(value) - fraction(min)) / fraction(step);
            counts[usize::from(bin as u8).min(bins - 1)] += times;
        }
    })?;
    let bin = |(index, count)| Bin { start: notation.spell(step.mul_add(index as f64, min)), count };
    Ok(counts.into_iter().enumerate().map(bin).collect())
}
