//! Arithmetic on eight floats at once, with the same bits on every processor.
//!
//! So nothing here or in its callers may fuse a multiplication with an addition, approximate a reciprocal, sum
//! lanes in an order that is not fixed, or let a NaN arise. All of it must be inlined, to be compiled for the chosen instruction set.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, i32x8};

pub(super) const LANES: usize = 8;
pub(super) const LARGEST_HALF: f32 = 65504.0;
/// Floats of this size are one apart, so adding it rounds, and leaves the integer in the low bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;
/// Far below what a half can scale, and far above what has no reciprocal.
pub(super) const NEGLIGIBLE: f32 = 1e-30;

#[inline(always)]
pub(super) fn bits<S: Simd>(x: f32x8<S>) -> i32x8<S> {
    x.bitcast()
}

/// [`ROUNDER`] plus the integer from `low` to `high` that is nearest to `x`.
#[inline(always)]
pub(super) fn rounded_high<S: Simd>(x: f32x8<S>, [low, high]: [f32; 2]) -> f32x8<S> {
    // Processors have more units that compare integers than floats.
    let (low, high) = (f32x8::splat(x.simd, ROUNDER + low), f32x8::splat(x.simd, ROUNDER + high));
    bits(x + ROUNDER).max(bits(low)).min(bits(high)).bitcast()
}

/// The integer within `range` that is nearest to `x`.
#[inline(always)]
pub(super) fn rounded<S: Simd>(x: f32x8<S>, range: [f32; 2]) -> f32x8<S> {
    rounded_high(x, range) - ROUNDER
}

/// Zero where `x` is negligible.
#[inline(always)]
pub(super) fn reciprocal<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    x.abs().simd_gt(NEGLIGIBLE).select(f32x8::splat(x.simd, 1.0) / x, f32x8::splat(x.simd, 0.0))
}

/// The sum of the lanes from first to last, in each lane.
#[inline(always)]
pub(super) fn sum<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    f32x8::splat(x.simd, x.iter().sum())
}

/// The power of two at or below the magnitude of `x`.
#[inline(always)]
pub(super) fn binade<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    (bits(x) & 0x7f80_0000).bitcast()
}

/// The distance between the halves around `x`.
#[inline(always)]
pub(super) fn half_spacing<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    binade(x).max(1.0 / 16384.0).min(32768.0) * (1.0 / 1024.0)
}

/// The nearest finite half: its value, and its bits.
#[inline(always)]
pub(super) fn to_half<S: Simd>(x: f32x8<S>) -> (f32x8<S>, i32x8<S>) {
    let rounder = half_spacing(x) * 8_388_608.0;
    let sum = x.abs().min(LARGEST_HALF) + rounder;
    let magnitude = bits(sum) - bits(rounder) + (bits(rounder) >> 13) - (126 << 10);
    ((sum - rounder).copysign(x), magnitude | (bits(x) >> 16) & 0x8000)
}

/// Turns eight rows of four into four rows of eight.
#[inline(always)]
pub(super) fn transposed<S: Simd>(rows: [f32x4<S>; LANES]) -> [f32x8<S>; 4] {
    #[inline(always)]
    fn square<S: Simd>([a, b, c, d]: [f32x4<S>; 4]) -> [f32x4<S>; 4] {
        let (even, odd) = (a.interleave(c), b.interleave(d));
        let (early, late) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
        [early.0, early.1, late.0, late.1]
    }
    let [a, b, c, d, e, f, g, h] = rows;
    let ([a, b, c, d], [e, f, g, h]) = (square([a, b, c, d]), square([e, f, g, h]));
    [a.combine(e), b.combine(f), c.combine(g), d.combine(h)]
}
