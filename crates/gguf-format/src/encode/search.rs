//! Finds the scale and the offset of eight groups at once.
//!
//! Each trial rounds the values to levels, fits a line to those by least squares, and moves it to the nearest
//! that the block can store. Only then is its error judged, from the same sums, so no trial wins by a
//! precision that storing would take from it.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::groups::Groups;
use super::lanes::{ROUNDER, half_spacing, reciprocal, rounded, rounded_high, to_half};
use super::levels::Levels;

/// The numbers that a block can store as a scale or an offset: a unit times an integer factor.
#[derive(Clone, Copy)]
pub(super) struct Storable<S: Simd> {
    pub(super) unit: f32x8<S>,
    inverse: f32x8<S>,
    factors: [f32; 2],
}

impl<S: Simd> Storable<S> {
    /// The halves up to `reach`, as far apart as they are there.
    #[inline(always)]
    pub(super) fn halves(reach: f32x8<S>) -> Self {
        let unit = half_spacing(reach);
        Self { unit, inverse: reciprocal(unit), factors: [-2047.0, 2047.0] }
    }

    /// Multiples of the first half from `unit` on, away from zero. Rounding it down would cut off the largest
    /// group, and by much among the subnormal halves.
    #[inline(always)]
    pub(super) fn multiples(simd: S, unit: f32, factors: [f32; 2]) -> Self {
        let unit = f32x8::splat(simd, unit);
        let unit = to_half(unit + (half_spacing(unit) * 0.49).copysign(unit)).0;
        Self { unit, inverse: reciprocal(unit), factors }
    }

    #[inline(always)]
    fn nearest_factor(&self, x: f32x8<S>) -> f32x8<S> {
        rounded(x * self.inverse, self.factors)
    }
}

/// The best factor of each group's scale. Each trial says on which level the peak lands.
pub(super) fn scale<S: Simd, const LEN: usize>(
    groups: &Groups<S, LEN>,
    levels: impl Levels,
    scales: &Storable<S>,
    trials: &[f32],
) -> f32x8<S> {
    let simd = groups.low.simd;
    simd.vectorize(
        #[inline(always)]
        || {
            let (zero, per_peak) = (f32x8::splat(simd, 0.0), reciprocal(groups.peak()));
            let (mut least, mut best) = (zero, zero);
            for &landing in trials {
                let inverse = per_peak * landing;
                let (mut squares, mut products) = (zero, zero);
                for (&value, &weight) in groups.values.iter().zip(&groups.weights) {
                    let level = levels.level(value * inverse);
                    let weighted = weight * level;
                    squares += weighted * level;
                    products += weighted * value;
                }
                let factor = scales.nearest_factor(products * reciprocal(squares));
                let scale = factor * scales.unit;
                // Without the squares of the values, which are the same in every trial.
                let error = scale * (scale * squares - (products + products));
                let is_better = error.simd_lt(least);
                (least, best) = (is_better.select(error, least), is_better.select(factor, best));
            }
            best
        },
    )
}

/// The best factors of each group's scale and offset, for the levels from 0 to `top`. Each trial says on which
/// levels `low` and the highest value land.
pub(super) fn scale_and_offset<S: Simd, const LEN: usize>(
    groups: &Groups<S, LEN>,
    top: f32,
    [scales, offsets]: &[Storable<S>; 2],
    trials: &[[f32; 2]],
) -> [f32x8<S>; 2] {
    let simd = groups.low.simd;
    simd.vectorize(
        #[inline(always)]
        || {
            let zero = f32x8::splat(simd, 0.0);
            let (mut total, mut sum) = (zero, zero);
            for (&value, &weight) in groups.values.iter().zip(&groups.weights) {
                total += weight;
                sum += weight * value;
            }
            let per_total = reciprocal(total);
            // Values and levels are counted from their middle, or rounding would swamp the sums' differences.
            let (mean, mut centred) = (sum * per_total, groups.values);
            for value in &mut centred {
                *value -= mean;
            }
            let per_range = reciprocal(groups.high - groups.low);
            let (mut least, mut best) = (f32x8::splat(simd, f32::INFINITY), [zero; 2]);
            for &[first, last] in trials {
                let inverse = per_range * (last - first);
                let shift = (mean - groups.low) * inverse + first;
                let middle = rounded_high(shift, [0.0, top]);
                let (mut levels, mut squares, mut products) = (zero, zero, zero);
                for (&value, &weight) in centred.iter().zip(&groups.weights) {
                    let level = rounded_high(value * inverse + shift, [0.0, top]) - middle;
                    let weighted = weight * level;
                    levels += weighted;
                    squares += weighted * level;
                    products += weighted * value;
                }
                let (drift, covariance) = (levels * per_total, products * per_total);
                let (level, variance) = (middle - ROUNDER + drift, squares * per_total - drift * drift);
                let scale = scales.nearest_factor(covariance * reciprocal(variance)) * scales.unit;
                let offset_factor = offsets.nearest_factor(mean - scale * level);
                // The offset may have been out of reach, so the scale is fitted again.
                let rest = mean - offset_factor * offsets.unit;
                let factor =
                    scales.nearest_factor((covariance + level * rest) * reciprocal(variance + level * level));
                let scale = factor * scales.unit;
                let bias = scale * level - rest;
                let error = scale * (scale * variance - (covariance + covariance)) + bias * bias;
                let is_better = error.simd_lt(least);
                least = is_better.select(error, least);
                best = [is_better.select(factor, best[0]), is_better.select(offset_factor, best[1])];
            }
            best
        },
    )
}
