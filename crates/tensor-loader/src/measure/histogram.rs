//! How the finite values of a tensor are spread.

use super::Statistics;
use super::block::{Block, for_each_block};
use crate::{ReadOptions, Result, Tensor};

const BINS: usize = 16;

/// The finite values of a tensor in at most 16 bins of one width, which is whole for integers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Histogram {
    /// Of the same values. The first bin starts at their minimum.
    pub statistics: Statistics,
    /// The width of a bin.
    pub step: f64,
    /// The values in each bin. There is no bin unless two finite values differ.
    pub counts: Vec<u64>,
}

/// Takes a block that occurs this many times.
type Visit<'v> = &'v mut dyn FnMut(Block<'_>, u64);

impl ReadOptions {
    /// The histogram of `tensor`, if it has [`statistics`](Self::statistics). A type of more than two bytes is
    /// read twice, and each pass reports its own progress.
    ///
    /// # Errors
    ///
    /// As [`stream`](Self::stream).
    pub fn histogram(&self, tensor: &Tensor) -> Result<Option<Histogram>> {
        let (dtype, Some(mut statistics)) = (tensor.dtype(), Statistics::empty(tensor)) else {
            return Ok(None);
        };
        // A narrow type has few bit patterns. Counting them takes one pass, in which nothing is converted.
        let patterns = match dtype.size() {
            1 => Some(count_patterns::<1>(self, tensor)?),
            2 => Some(count_patterns::<2>(self, tensor)?),
            _ => None,
        };
        let each = |visit: Visit<'_>| {
            let Some(counts) = &patterns else {
                return for_each_block(self, tensor, |block| visit(block, 1));
            };
            for (pattern, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
                visit(Block { dtype, bytes: &pattern.to_le_bytes()[..dtype.size()] }, count);
            }
            Ok(())
        };
        each(&mut |block, times| statistics.add(block, times))?;
        let [min, max] =
            [statistics.min(), statistics.max()].map(|end| end.map_or(0.0, |end| end.parts()[0]));
        if min == max {
            return Ok(Some(Histogram { statistics, step: 0.0, counts: Vec::new() }));
        }

        // Dividing before subtracting keeps the whole range of `f64` from overflowing.
        let fraction = |value: f64| value / BINS as f64;
        let (step, bins) = if dtype.is_float() || dtype.is_complex() {
            ((fraction(max) - fraction(min)).max(f64::MIN_POSITIVE), BINS)
        } else {
            let step = fraction(max - min + 1.0).ceil();
            (step, BINS.min(((max - min) / step) as usize + 1))
        };
        let mut counts = vec![0; bins];
        each(&mut |block, times| {
            for value in block.reals().into_iter().filter(|value| value.is_finite()) {
                let bin = (fraction(value) - fraction(min)) / fraction(step);
                counts[usize::from(bin as u8).min(bins - 1)] += times;
            }
        })?;
        Ok(Some(Histogram { statistics, step, counts }))
    }
}

fn count_patterns<const WIDTH: usize>(options: &ReadOptions, tensor: &Tensor) -> Result<Vec<u64>> {
    // Neighbours are often equal, and with one counter each increment would wait for the one before.
    const LANES: usize = 8;
    let mut counts = vec![[0u64; LANES]; 1 << (8 * WIDTH)];
    let pattern =
        |bytes: &[u8; WIDTH]| bytes.iter().rev().fold(0, |pattern, &byte| pattern << 8 | usize::from(byte));
    for_each_block(options, tensor, |block| {
        let (groups, rest) = block.bytes.as_chunks::<WIDTH>().0.as_chunks::<LANES>();
        for group in groups {
            group.iter().enumerate().for_each(|(lane, element)| counts[pattern(element)][lane] += 1);
        }
        rest.iter().for_each(|element| counts[pattern(element)][0] += 1);
    })?;
    Ok(counts.iter().map(|lanes| lanes.iter().sum()).collect())
}
