//! The sets of levels that codes stand for, and how to find the nearest.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, u8x16, u8x32};

use super::lanes::{ROUNDER, binade, bits, rounded, rounded_high};
use crate::iq4::IQ4_LEVELS;

pub(super) trait Levels: Copy {
    /// How far the lowest level is below zero.
    fn depth(self) -> f32;

    /// The level nearest to `x`. While searching, its neighbour will do where `x` is about halfway.
    fn level<S: Simd>(self, x: f32x8<S>) -> f32x8<S>;

    /// The code of the level nearest to `x`.
    fn code<S: Simd>(self, x: f32x8<S>) -> i32x8<S>;
}

/// The integers from the first to the second, which are their own codes.
#[derive(Clone, Copy)]
pub(super) struct Even(pub(super) [f32; 2]);

impl Levels for Even {
    fn depth(self) -> f32 {
        -self.0[0]
    }

    #[inline(always)]
    fn level<S: Simd>(self, x: f32x8<S>) -> f32x8<S> {
        rounded(x, self.0)
    }

    #[inline(always)]
    fn code<S: Simd>(self, x: f32x8<S>) -> i32x8<S> {
        bits(rounded_high(x, self.0)) - ROUNDER.to_bits().cast_signed()
    }
}

/// [`IQ4_LEVELS`].
#[derive(Clone, Copy)]
pub(super) struct Iq4;

impl Iq4 {
    /// Two parabolas, which pass within 0.04 of `code + 0.5` halfway between any two levels.
    #[inline(always)]
    fn position<S: Simd>(x: f32x8<S>) -> f32x8<S> {
        let x = x.max(-127.0).min(113.0);
        x * (x.abs() * IQ4_CURVE[2] + IQ4_CURVE[1]) + IQ4_CURVE[0]
    }

    /// How far the level of each code is above the lowest.
    #[inline(always)]
    fn height<S: Simd>(codes: i32x8<S>) -> i32x8<S> {
        const HEIGHTS: [u8; 16] = {
            let (mut heights, mut code) = ([0; 16], 0);
            while code < 16 {
                heights[code] = IQ4_LEVELS[code].abs_diff(IQ4_LEVELS[0]);
                code += 1;
            }
            heights
        };
        // The three high bytes of a code are 0, and so is the height that they look up.
        let heights = u8x32::block_splat(u8x16::simd_from(codes.simd, HEIGHTS));
        heights.swizzle_dyn_within_blocks(codes.to_bytes()).bitcast()
    }
}

pub(super) const IQ4_CURVE: [f32; 3] = [7.875, 0.0885, -0.000_215];

impl Levels for Iq4 {
    fn depth(self) -> f32 {
        -f32::from(IQ4_LEVELS[0])
    }

    #[inline(always)]
    fn level<S: Simd>(self, x: f32x8<S>) -> f32x8<S> {
        Self::height(bits(Self::position(x) + ROUNDER) & 15).to_float::<f32x8<S>>() - 127.0
    }

    #[inline(always)]
    fn code<S: Simd>(self, x: f32x8<S>) -> i32x8<S> {
        let below = Even([0.0, 14.0]).code(Self::position(x) - 0.5);
        let halfway = (Self::height(below) + Self::height(below + 1) - 254).to_float::<f32x8<S>>();
        (x + x).simd_gt(halfway).select(below + 1, below)
    }
}

/// The floats with 2 bits of exponent and 1 of mantissa: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with either sign.
#[derive(Clone, Copy)]
pub(super) struct Fp4;

impl Levels for Fp4 {
    fn depth(self) -> f32 {
        6.0
    }

    #[inline(always)]
    fn level<S: Simd>(self, x: f32x8<S>) -> f32x8<S> {
        let magnitude = x.abs().min(6.0);
        let rounder = binade(magnitude).max(1.0) * 4_194_304.0;
        (magnitude + rounder - rounder).copysign(x)
    }

    /// Ties go towards zero, which has no sign.
    #[inline(always)]
    fn code<S: Simd>(self, x: f32x8<S>) -> i32x8<S> {
        let (magnitude, zero) = (bits(x.abs()), i32x8::splat(x.simd, 0));
        // From 1 on, a code is the top of a float. One less in the last place settles the ties.
        let large = ((magnitude + ((1 << 21) - 1)) >> 22) - 252;
        let small = x.abs().simd_gt(0.75).select(zero + 2, zero + 1);
        let code = large.max(small).min(7) | (bits(x) >> 28) & 8;
        x.abs().simd_gt(0.25).select(code, zero)
    }
}
