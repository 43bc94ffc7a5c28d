//! Types with blocks of 32. Each comment lists a block's fields in order.
//!
//! Without importance, all but `IQ4_NL` take their scale from the extremes, and round as every other writer
//! does. That gives the same bytes, and keeps exact the models that were trained for that rounding.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

use super::fit;
use super::groups::Groups;
use super::lanes::{LANES, bits, reciprocal, to_half};
use super::levels::{Even, Fp4, Iq4, Levels};
use super::pack::{biased, five_bits, nibbles};
use super::plans;
use super::tile::{Codes, RUN, Tile};

#[inline(always)]
fn put_half(bits: i32, out: &mut [u8]) {
    out[..2].copy_from_slice(&(bits as u16).to_le_bytes());
}

/// Scale; codes.
#[inline(always)]
pub(super) fn q8_0<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 34]; LANES]) {
    let (scales, codes) = if tile.is_weighted() {
        fit::scales(simd, tile, Even([-127.0, 127.0]), plans::Q8_0)
    } else {
        let (low, high) = tile.extremes(simd);
        let scales = low.abs().max(high.abs()) / 127.0;
        let codes = tile.codes_by(
            simd,
            &*reciprocal(scales),
            None,
            // Rounds ties away from zero, and nothing below a tie.
            #[inline(always)]
            |x| (x + f32x8::splat(simd, 0.5_f32.next_down()).copysign(x)).to_int(),
        );
        (to_half(scales).1, codes)
    };
    for (lane, block) in blocks.iter_mut().enumerate() {
        put_half(scales[lane], block);
        codes[lane].store_slice(&mut block[2..]);
    }
}

/// Scales and codes for the levels from `-middle` to `middle - 1`.
#[inline(always)]
fn symmetric<S: Simd>(simd: S, tile: &Tile<'_>, middle: u8, trials: &[f32]) -> (i32x8<S>, Codes<S>) {
    let lowest = -f32::from(middle);
    if tile.is_weighted() {
        let (scales, codes) = fit::scales(simd, tile, Even([lowest, -lowest - 1.0]), trials);
        return (scales, biased(codes, middle));
    }
    let (low, high) = tile.extremes(simd);
    let mut peaks = high.simd_ge(-low).select(high, low);
    // Of two opposite peaks, the first counts.
    let mut ties = (high.simd_eq(-low) & high.simd_gt(0.0)).to_bitmask();
    while ties != 0 {
        let lane = ties.trailing_zeros() as usize;
        peaks[lane] = tile.runs[lane].into_iter().find(|value| value.abs() == high[lane]).unwrap_or_default();
        ties &= ties - 1;
    }
    let scales = peaks / lowest;
    let codes = tile.codes_by(
        simd,
        &*reciprocal(scales),
        None,
        #[inline(always)]
        |x| (x + (0.5 - lowest)).to_int::<i32x8<S>>().min(2 * i32::from(middle) - 1),
    );
    (to_half(scales).1, codes)
}

/// Scales, offsets and codes for the levels from 0 to `top`.
#[inline(always)]
fn with_offsets<S: Simd>(
    simd: S,
    tile: &Tile<'_>,
    top: f32,
    trials: &[[f32; 2]],
) -> ([i32x8<S>; 2], Codes<S>) {
    if tile.is_weighted() {
        return fit::scales_and_offsets(simd, tile, top, trials);
    }
    let (low, high) = tile.extremes(simd);
    let scales = (high - low) / top;
    let codes = tile.codes_by(
        simd,
        &*reciprocal(scales),
        Some(&*low),
        #[inline(always)]
        |x| (x + 0.5).to_int(),
    );
    ([to_half(scales).1, to_half(low).1], codes)
}

/// Scale; codes.
#[inline(always)]
pub(super) fn q4_0<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 18]; LANES]) {
    let (scales, codes) = symmetric(simd, tile, 8, plans::Q4_0);
    for (lane, block) in blocks.iter_mut().enumerate() {
        put_half(scales[lane], block);
        nibbles(codes[lane], &mut block[2..]);
    }
}

/// Scale; codes.
#[inline(always)]
pub(super) fn q5_0<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 22]; LANES]) {
    let (scales, codes) = symmetric(simd, tile, 16, plans::Q5_0);
    for (lane, block) in blocks.iter_mut().enumerate() {
        put_half(scales[lane], block);
        five_bits(codes[lane], &mut block[2..]);
    }
}

/// Scale; offset; codes.
#[inline(always)]
pub(super) fn q4_1<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 20]; LANES]) {
    let ([scales, offsets], codes) = with_offsets(simd, tile, 15.0, plans::Q4_1);
    for (lane, block) in blocks.iter_mut().enumerate() {
        put_half(scales[lane], block);
        put_half(offsets[lane], &mut block[2..]);
        nibbles(codes[lane], &mut block[4..]);
    }
}

/// Scale; offset; codes.
#[inline(always)]
pub(super) fn q5_1<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 24]; LANES]) {
    let ([scales, offsets], codes) = with_offsets(simd, tile, 31.0, plans::Q5_1);
    for (lane, block) in blocks.iter_mut().enumerate() {
        put_half(scales[lane], block);
        put_half(offsets[lane], &mut block[2..]);
        five_bits(codes[lane], &mut block[4..]);
    }
}

/// Scale; codes.
#[inline(always)]
pub(super) fn iq4_nl<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 18]; LANES]) {
    let (scales, codes) = fit::scales(simd, tile, Iq4, plans::IQ4_NL.of(tile.is_weighted()));
    for (lane, block) in blocks.iter_mut().enumerate() {
        put_half(scales[lane], block);
        nibbles(codes[lane], &mut block[2..]);
    }
}

/// The exponent of the scale; codes.
#[inline(always)]
pub(super) fn mxfp4<S: Simd>(simd: S, tile: &Tile<'_>, blocks: &mut [[u8; 17]; LANES]) {
    let (low, high) = tile.extremes(simd);
    // The peak lands between 4 and 8, and is cut off at 6.
    let mut exponents = ((bits(low.abs().max(high.abs())) >> 23) - 2).max(0);
    if tile.is_weighted() {
        let mut groups = Groups::<S, RUN>::empty(simd);
        groups.load(simd, tile, 0);
        let (inverse, mut errors) = (inverse_power(exponents), [f32x8::splat(simd, 0.0); 2]);
        for (&value, &weight) in groups.values.iter().zip(&groups.weights) {
            let x = value * inverse;
            let (fine, coarse) = (Fp4.level(x) - x, Fp4.level(x * 0.5) * 2.0 - x);
            errors = [errors[0] + weight * fine * fine, errors[1] + weight * coarse * coarse];
        }
        exponents = errors[1].simd_lt(errors[0]).select(exponents + 1, exponents);
    }
    let codes = tile.codes(simd, &*inverse_power(exponents), None, Fp4);
    for (lane, block) in blocks.iter_mut().enumerate() {
        block[0] = exponents[lane] as u8;
        nibbles(codes[lane], &mut block[1..]);
    }
}

/// One over the power of two with these biased exponents.
#[inline(always)]
fn inverse_power<S: Simd>(exponents: i32x8<S>) -> f32x8<S> {
    ((-exponents + 254) << 23).bitcast()
}
