//! The extremes, mean and histogram of a tensor's finite values.

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::{DType, Tensor};

use super::notation::Notation;
use crate::elements::{Block, Number, for_each_block, is_opaque};
use crate::output;

const BINS: usize = 16;
/// Fewer values are all on the screen already.
const FEWEST_FOR_HISTOGRAM: u64 = 33;

pub(super) struct Statistics {
    /// `None` if no value is finite.
    pub(super) extremes: Option<[Number; 2]>,
    pub(super) mean: f64,
    pub(super) nans: u64,
    pub(super) infinities: u64,
    pub(super) histogram: Vec<Bin>,
}

pub(super) struct Bin {
    pub(super) start: String,
    pub(super) count: u64,
}

/// A type that holds the elements exactly.
trait Sample: Copy + PartialOrd {
    fn approximate(self) -> f64;
    fn exact(self) -> Number;
}

macro_rules! samples {
    ($($sample:ty => $number:ident),*) => {$(
        impl Sample for $sample {
            fn approximate(self) -> f64 {
                self as f64
            }

            fn exact(self) -> Number {
                Number::$number(self.into())
            }
        }
    )*};
}

samples!(f64 => Real, i64 => Integer, u64 => Integer);

/// Takes values, each of which occurs this many times.
type Visit<'v, T> = &'v mut dyn FnMut(&[T], u64);

impl Statistics {
    /// `None` where there is nothing to sum up.
    pub(super) fn of(tensor: &Tensor) -> Result<Option<Self>> {
        let dtype = tensor.dtype();
        if tensor.len() < 2 || is_opaque(dtype) {
            return Ok(None);
        }
        let passes = if dtype.size() <= 2 { 1 } else { 2 };
        let progress = output::progress("reading", (tensor.byte_len() as u64).saturating_mul(passes));
        let magnitudes = |block: Block<'_>| Ok(block.widen()?.into_iter().map(Number::magnitude).collect());
        let statistics = match dtype {
            _ if dtype.size() <= 2 => Self::by_counting(tensor, &progress),
            _ if dtype.is_complex() => Self::by_reading::<f64>(tensor, &progress, magnitudes),
            _ if dtype.is_float() => Self::by_reading::<f64>(tensor, &progress, |block| block.widen()),
            DType::UInt64 => Self::by_reading::<u64>(tensor, &progress, |block| block.widen()),
            _ => Self::by_reading::<i64>(tensor, &progress, |block| block.widen()),
        };
        statistics.map(Some)
    }

    fn by_reading<T: Sample>(
        tensor: &Tensor,
        progress: &ProgressBar,
        decode: impl Fn(Block<'_>) -> Result<Vec<T>>,
    ) -> Result<Self> {
        Self::new(tensor, |visit| {
            for_each_block(tensor, progress, |block| decode(block).map(|values| visit(&values, 1)))
        })
    }

    /// A narrow type has few bit patterns. Counting them takes one pass, in which nothing is converted.
    fn by_counting(tensor: &Tensor, progress: &ProgressBar) -> Result<Self> {
        let dtype = tensor.dtype();
        let counts = match dtype.size() {
            1 => count_patterns::<1>(tensor, progress)?,
            _ => count_patterns::<2>(tensor, progress)?,
        };
        let patterns =
            (0..counts.len()).flat_map(|pattern| pattern.to_le_bytes().into_iter().take(dtype.size()));
        let values: Vec<f64> = Block { dtype, bytes: &patterns.collect::<Vec<_>>() }.widen()?;
        Self::new(tensor, |visit| {
            let occurring = values.iter().zip(&counts).filter(|&(_, &count)| count > 0);
            occurring.for_each(|(&value, &count)| visit(&[value], count));
            Ok(())
        })
    }

    fn new<T: Sample>(tensor: &Tensor, each: impl Fn(Visit<'_, T>) -> Result<()>) -> Result<Self> {
        // A power of two scales exactly, and keeps the sum of the largest floats finite.
        let scale = (tensor.len().next_power_of_two() as f64).recip();
        let (mut extremes, mut sum, mut nans, mut infinities) = (None, 0.0, 0, 0);
        each(&mut |values, times| {
            let finite = || values.iter().copied().filter(|value| value.approximate().is_finite());
            let mut seen = 0;
            if let Some(first) = finite().next() {
                let ([mut min, mut max], mut subtotal) = (extremes.unwrap_or([first; 2]), 0.0);
                for value in finite() {
                    min = if value < min { value } else { min };
                    max = if value > max { value } else { max };
                    subtotal += value.approximate() * scale;
                    seen += 1;
                }
                (extremes, sum) = (Some([min, max]), sum + subtotal * times as f64);
            }
            if seen < values.len() {
                let nan = values.iter().filter(|value| value.approximate().is_nan()).count();
                nans += nan as u64 * times;
                infinities += (values.len() - seen - nan) as u64 * times;
            }
        })?;

        let finite = tensor.len() as u64 - nans - infinities;
        let is_whole = !tensor.dtype().is_float() && !tensor.dtype().is_complex();
        let histogram = match extremes.map(|extremes| extremes.map(T::approximate)) {
            Some([min, max]) if min < max && finite >= FEWEST_FOR_HISTOGRAM => {
                histogram([min, max], is_whole, each)?
            }
            _ => Vec::new(),
        };
        let (extremes, mean) =
            (extremes.map(|extremes| extremes.map(T::exact)), sum / (finite as f64 * scale));
        Ok(Self { extremes, mean, nans, infinities, histogram })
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
