//! Sums over floats of at most 32 bits, as fast as memory delivers them. Nearly all weights are such.
//!
//! Each loop keeps several running results side by side, since a compiler may not reorder sums of floats to
//! use vectors. All give `None` for a block that has another type or a value that is not finite.

use fearless_simd::{Level, dispatch};

use super::block::Block;
use crate::DType;

const LANES: usize = 16;

/// Runs `$kernel` on the elements of `$block` and a function that decodes one.
macro_rules! with_floats {
    ($block:expr, $kernel:ident) => {
        match $block.dtype {
            DType::Float32 => $kernel($block.bytes.as_chunks().0, f32::from_le_bytes),
            DType::BFloat16 => $kernel($block.bytes.as_chunks().0, |bytes| {
                f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)
            }),
            dtype if dtype.is_float() && dtype.size() < 4 => $kernel(&$block.widen::<f32>(), |value| value),
            _ => None,
        }
    };
}

pub(super) fn range_and_sum(block: Block<'_>) -> Option<([f64; 2], f64)> {
    with_floats!(block, find_range_and_sum)
}

pub(super) fn sum_of_squares(block: Block<'_>) -> Option<f64> {
    with_floats!(block, find_sum_of_squares)
}

/// Gives each value to `step`, with the lane that it falls into.
#[inline(always)]
fn in_lanes<T: Copy>(elements: &[T], decode: impl Fn(T) -> f32, mut step: impl FnMut(usize, f32)) {
    let (groups, rest) = elements.as_chunks::<LANES>();
    for group in groups {
        for (lane, &element) in group.iter().enumerate() {
            step(lane, decode(element));
        }
    }
    rest.iter().for_each(|&element| step(0, decode(element)));
}

fn find_range_and_sum<T: Copy>(elements: &[T], decode: impl Fn(T) -> f32 + Copy) -> Option<([f64; 2], f64)> {
    let (mins, maxes, sums) = dispatch!(Level::new(), _ => {
        let (mut mins, mut maxes, mut sums) = ([f32::MAX; LANES], [f32::MIN; LANES], [0.0; LANES]);
        in_lanes(elements, decode, #[inline(always)] |lane, value| {
            mins[lane] = if value < mins[lane] { value } else { mins[lane] };
            maxes[lane] = if value > maxes[lane] { value } else { maxes[lane] };
            sums[lane] += f64::from(value);
        });
        (mins, maxes, sums)
    });
    // In `f64`, only a value that is not finite makes the sum so.
    let sum = Some(sums.iter().sum::<f64>()).filter(|sum| sum.is_finite() && !elements.is_empty())?;
    Some(([mins.into_iter().reduce(f32::min)?.into(), maxes.into_iter().reduce(f32::max)?.into()], sum))
}

fn find_sum_of_squares<T: Copy>(elements: &[T], decode: impl Fn(T) -> f32 + Copy) -> Option<f64> {
    let sums = dispatch!(Level::new(), _ => {
        let mut sums = [0.0; LANES];
        in_lanes(elements, decode, #[inline(always)] |lane, value| sums[lane] += f64::from(value) * f64::from(value));
        sums
    });
    Some(sums.iter().sum::<f64>()).filter(|sum| sum.is_finite())
}
