//! From `f32` to codes that a scale multiplies, and the measure of what that loses.
//!
//! Each step is a plain loop over a piece that stays in the cache, so that it vectorizes everywhere.

mod scaling;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, dispatch};

pub(crate) use self::scaling::Scaling;
use super::by_value;
use crate::DType;

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0x7f80_0000;

/// What a code can stand for, before its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Levels {
    Int8,
    /// Stored plus 8.
    Int4,
    E4M3,
    E2M1,
}

impl Levels {
    pub(crate) fn bits(self) -> usize {
        if matches!(self, Self::Int8 | Self::E4M3) { 8 } else { 4 }
    }

    fn half_range(self) -> f32 {
        match self {
            Self::Int8 => 127.5,
            Self::Int4 => 7.5,
            Self::E4M3 => 448.0,
            Self::E2M1 => 6.0,
        }
    }

    /// Gives each of `values` the code nearest to its quotient by its scale, which is first rounded to `precision`
    /// as PyTorch would. Replaces each of `scales` with the value that the code stands for.
    pub(crate) fn encode(self, precision: DType, values: &[f32], scales: &mut [f32], codes: &mut [u8]) {
        let precision = Precision::of(precision);
        match self {
            Self::Int8 => each(precision, values, scales, codes, |ratio| integer(ratio, 128.0, 0)),
            Self::Int4 => each(precision, values, scales, codes, |ratio| integer(ratio, 8.0, 8)),
            Self::E4M3 => each(precision, values, scales, codes, |ratio| {
                let (code, level) = minifloat::<3, 7>(ratio, 448.0);
                (code | ratio.to_bits() >> 24 & 0x80, level)
            }),
            Self::E2M1 => each(precision, values, scales, codes, move |ratio| {
                let (code, level) = minifloat::<1, 1>(ratio, 6.0);
                (code | u32::from(ratio < -precision.vanishing) << 3, level)
            }),
        }
    }
}

/// Rounds the mantissa of an `f32` to that of a narrower type.
#[derive(Clone, Copy)]
struct Precision {
    dropped: u32,
    below_half: u32,
    /// 1 if any bit is dropped, to break ties.
    odd: u32,
    /// The largest magnitude that the type rounds to zero.
    vanishing: f32,
}

impl Precision {
    fn of(dtype: DType) -> Self {
        match dtype {
            DType::BFloat16 => {
                Self { dropped: 16, below_half: 0x7fff, odd: 1, vanishing: f32::from_bits(0x8000) }
            }
            DType::Float16 => {
                Self { dropped: 13, below_half: 0xfff, odd: 1, vanishing: 1.0 / (1 << 25) as f32 }
            }
            _ => Self { dropped: 0, below_half: 0, odd: 0, vanishing: 0.0 },
        }
    }

    #[inline(always)]
    fn round(self, value: f32) -> f32 {
        let bits = value.to_bits();
        let nudged = bits.wrapping_add(self.below_half + (bits >> self.dropped & self.odd));
        f32::from_bits(nudged & u32::MAX << self.dropped)
    }
}

/// `nearest` gives a code and its level.
#[inline(always)]
fn each(
    precision: Precision,
    values: &[f32],
    scales: &mut [f32],
    codes: &mut [u8],
    nearest: impl Fn(f32) -> (u32, f32) + Copy,
) {
    dispatch!(Level::new(), _ => {
        let (precision, nearest) = (by_value(precision), by_value(nearest));
        for ((&value, scale), code) in values.iter().zip(scales.iter_mut()).zip(codes.iter_mut()) {
            let (bits, level) = nearest(precision.round(value / *scale));
            (*code, *scale) = (bits as u8, level * *scale);
        }
    });
}

/// Unlike `f32::min`, this is one instruction.
#[inline(always)]
fn at_most(value: f32, limit: f32) -> f32 {
    if value < limit { value } else { limit }
}

#[inline(always)]
fn integer(ratio: f32, reach: f32, offset: u32) -> (u32, f32) {
    /// In a sum with this, the last bit is worth 1.
    const ANCHOR: f32 = (3 << 22) as f32;
    let sum = ANCHOR - at_most(-at_most(ratio, reach - 1.0), reach);
    (sum.to_bits().wrapping_add(offset), sum - ANCHOR)
}

/// The code lacks the sign.
#[inline(always)]
fn minifloat<const MANTISSA: u32, const BIAS: u32>(ratio: f32, largest: f32) -> (u32, f32) {
    let (magnitude, smallest_normal) = (at_most(ratio.abs(), largest), (128 - BIAS) << 23);
    let exponent = (magnitude.to_bits() & EXPONENT).max(smallest_normal);
    // In a sum with this, the last bit is worth one step between levels.
    let anchor = f32::from_bits(exponent + ((23 - MANTISSA) << 23));
    let sum = magnitude + anchor;
    let code = ((exponent - smallest_normal) >> (23 - MANTISSA))
        .wrapping_add(sum.to_bits().wrapping_sub(anchor.to_bits()));
    (code, (sum - anchor).copysign(ratio))
}

/// Raises each of `peaks` to the largest magnitude in its group of `values`. NaN counts as the largest.
pub(crate) fn raise_peaks(values: &[f32], group: usize, peaks: &mut [f32]) {
    #[inline(always)]
    fn raise(values: &[f32], group: usize, peaks: &mut [f32]) {
        let raised = |peak: f32, group: &[f32]| {
            f32::from_bits(group.iter().fold(peak.to_bits(), |peak, value| peak.max(value.to_bits() & !SIGN)))
        };
        let (groups, mut peaks) = (values.chunks_exact(group), peaks.iter_mut());
        let rest = groups.remainder();
        for (group, peak) in groups.zip(&mut peaks) {
            *peak = raised(*peak, group);
        }
        if let Some(peak) = peaks.next() {
            *peak = raised(*peak, rest);
        }
    }
    // A short loop is only fast if its length is known.
    dispatch!(Level::new(), _ => match group {
        16 => raise(values, 16, peaks),
        32 => raise(values, 32, peaks),
        _ => raise(values, group, peaks),
    });
}

/// Repeats each of `scales` for its group.
pub(crate) fn repeat(scales: &[f32], group: usize, out: &mut [f32]) {
    #[inline(always)]
    fn fill(scales: &[f32], group: usize, out: &mut [f32]) {
        let mut groups = out.chunks_exact_mut(group);
        for (group, &scale) in (&mut groups).zip(scales) {
            group.fill(scale);
        }
        groups.into_remainder().fill(scales.last().copied().unwrap_or_default());
    }
    dispatch!(Level::new(), _ => match group {
        16 => fill(scales, 16, out),
        32 => fill(scales, 32, out),
        _ => fill(scales, group, out),
    });
}

/// Puts two codes of 4 bits into each byte, the first in the low half.
pub(crate) fn pack_nibbles(codes: &[u8], out: &mut [u8]) {
    dispatch!(Level::new(), _ => {
        for (&pair, byte) in codes.as_chunks().0.iter().zip(out.iter_mut()) {
            let pair = u16::from_le_bytes(pair);
            *byte = (pair | pair >> 4) as u8;
        }
    });
}

/// The sum of the squared differences, and that of the squared `values`.
pub(crate) fn squared_error(values: &[f32], restored: &[f32]) -> [f64; 2] {
    const LANES: usize = 32;
    let exactly = |values: &[f32], restored: &[f32]| {
        let pairs =
            values.iter().zip(restored).map(|(&value, &restored)| (f64::from(value), f64::from(restored)));
        pairs.fold([0.0; 2], |[error, energy], (value, restored)| {
            [error + (value - restored) * (value - restored), energy + value * value]
        })
    };
    let ((runs, rest), (restored_runs, restored_rest)) =
        (values.as_chunks::<LANES>(), restored.as_chunks::<LANES>());
    let lanes = dispatch!(Level::new(), _ => {
        let (mut errors, mut energies) = ([0f32; LANES], [0f32; LANES]);
        for (values, restored) in runs.iter().zip(restored_runs) {
            for lane in 0..LANES {
                let difference = values[lane] - restored[lane];
                errors[lane] += difference * difference;
                energies[lane] += values[lane] * values[lane];
            }
        }
        [errors, energies]
    });
    let [error, energy] = lanes.map(|lanes| lanes.into_iter().map(f64::from).sum::<f64>());
    // The squares of very large or very small values do not fit `f32`.
    if !(1e-20..1e30).contains(&energy) {
        return exactly(values, restored);
    }
    let rest = exactly(rest, restored_rest);
    [error + rest[0], energy + rest[1]]
}
