//! Finds the scale and the offset of eight groups at once.
//!
//! Each trial rounds the values to levels, fits a line to those by least squares, and moves it to the nearest
//! that the block can store. Only then is its error judged, from the same sums, so no trial wins by a
//! precision that storing would take from it.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::groups::Groups;
use super::lanes::{ROUNDER, reciprocal, rounded_high};
use super::levels::Levels;
use super::storable::Storable;

/// The best scale of each group. Each trial says on which level the peak lands.
pub(super) fn scale<S: Simd, const LEN: usize>(
    groups: &Groups<S, LEN>,
    levels: impl Levels,
    scales: &impl Storable<S>,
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
                let scale = scales.nearest(products * reciprocal(squares));
                // Without the squares of the values, which are the same in every trial.
                let error = scale * (scale * squares - (products + products));
                let is_better = error.simd_lt(least);
                (least, best) = (is_better.select(error, least), is_better.select(scale, best));
            }
            best
        },
    )
}

/// What fits each group best.
#[derive(Clone, Copy)]
pub(super) struct Line<S: Simd> {
    pub(super) scale: f32x8<S>,
    pub(super) offset: f32x8<S>,
    /// The weighted mean of what is decoded, less that of the values.
    pub(super) bias: f32x8<S>,
    /// The weighted mean of the squared errors, less the variance of the values.
    pub(super) error: f32x8<S>,
    /// The sum of the weights.
    pub(super) total: f32x8<S>,
}

impl<S: Simd> Line<S> {
    #[inline(always)]
    pub(super) fn all(x: f32x8<S>) -> Self {
        Self { scale: x, offset: x, bias: x, error: x, total: x }
    }
}

/// The best scale and offset of each group, for the levels from 0 to `top`. Each trial says on which
/// levels `low` and the highest value land.
pub(super) fn scale_and_offset<S: Simd, const LEN: usize>(
    groups: &Groups<S, LEN>,
    top: f32,
    [scales, offsets]: &[impl Storable<S>; 2],
    trials: &[[f32; 2]],
) -> Line<S> {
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
            let mut best = Line { total, error: f32x8::splat(simd, f32::INFINITY), ..Line::all(zero) };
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
                let offset =
                    offsets.nearest(mean - scales.nearest(covariance * reciprocal(variance)) * level);
                // The offset may have been out of reach, so the scale is fitted again.
                let rest = mean - offset;
                let scale =
                    scales.nearest((covariance + level * rest) * reciprocal(variance + level * level));
                let bias = scale * level - rest;
                let error = scale * (scale * variance - (covariance + covariance)) + bias * bias;
                let is_better = error.simd_lt(best.error);
                best.error = is_better.select(error, best.error);
                best.scale = is_better.select(scale, best.scale);
                best.offset = is_better.select(offset, best.offset);
                best.bias = is_better.select(bias, best.bias);
            }
            best
        },
    )
}
