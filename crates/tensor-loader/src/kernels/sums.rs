//! Sums and products of `f32` values that lie in bytes, for merging models.

use fearless_simd::{Level, dispatch};

use super::update;

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

/// Replaces each value with `combine` of it and the next of `others`.
#[inline(always)]
fn combine(values: &mut [u8], others: impl Iterator<Item = f32>, combine: impl Fn(f32, f32) -> f32) {
    dispatch!(Level::new(), _ => {
        for (value, other) in values.as_chunks_mut().0.iter_mut().zip(others) {
            *value = combine(f32::from_le_bytes(*value), other).to_le_bytes();
        }
    });
}

pub(crate) fn add_scaled(sums: &mut [u8], values: &[u8], weight: f32) {
    combine(sums, floats(values), move |sum, value| sum + weight * value);
}

pub(crate) fn divide(values: &mut [u8], divisor: f32) {
    update(values, move |value: f32| value / divisor);
}

#[cfg(feature = "lora")]
pub(crate) fn multiply(values: &mut [u8], factors: impl Iterator<Item = f32>) {
    combine(values, factors, |value, factor| value * factor);
}

/// Adds the square of each value to its own sum.
#[cfg(feature = "lora")]
#[inline]
pub(crate) fn add_squares(sums: &mut [f64], values: &[u8]) {
    sums.iter_mut().zip(floats(values)).for_each(|(sum, value)| *sum += f64::from(value) * f64::from(value));
}

#[cfg(feature = "lora")]
pub(crate) fn sum_of_squares(values: &[u8]) -> f64 {
    // Separate sums let the loop use vectors.
    let mut sums = [0.0; 16];
    values.chunks(4 * sums.len()).for_each(|values| add_squares(&mut sums, values));
    sums.iter().sum()
}
