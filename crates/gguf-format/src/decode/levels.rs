//! Types whose 4-bit codes choose among 16 unevenly spaced levels. Each comment lists a block's fields.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u64x4};

use super::run::{Run, f16_at, field, nibbles};
use super::tables::{DOUBLED_FP4_LEVELS, IQ4_LEVELS};

#[inline(always)]
fn look_up<S: Simd>(levels: [i8; 16], codes: u8x32<S>) -> u8x32<S> {
    let levels = u8x16::simd_from(codes.token(), bytemuck::cast::<_, [u8; 16]>(levels));
    u8x32::block_splat(levels).swizzle_dyn_within_blocks(codes)
}

/// Scale; codes.
#[inline(always)]
pub(super) fn iq4_nl<S: Simd>(simd: S, block: &[u8; 18], _: usize) -> Run<S> {
    Run::new(look_up(IQ4_LEVELS, nibbles(simd, block, 2)), f16_at(block, 0))
}

/// Scale; the top two bits of a factor for every 32 values; its other four; codes.
#[inline(always)]
pub(super) fn iq4_xs<S: Simd>(simd: S, block: &[u8; 136], run: usize) -> Run<S> {
    let factor = (field(block, 4, 4, run) | field(block, 2, 2, run) << 4).cast_signed() - 32;
    Run::new(look_up(IQ4_LEVELS, nibbles(simd, block, 8 + 16 * run)), f16_at(block, 0) * f32::from(factor))
}

/// The exponent of the scale, where 255 is a number like the others; codes.
#[inline(always)]
pub(super) fn mxfp4<S: Simd>(simd: S, block: &[u8; 17], _: usize) -> Run<S> {
    let halved_scale = match u32::from(block[0]) {
        subnormal @ 0..2 => 1 << (21 + subnormal),
        exponent => (exponent - 1) << 23,
    };
    Run::new(look_up(DOUBLED_FP4_LEVELS, nibbles(simd, block, 1)), f32::from_bits(halved_scale))
}

/// A scale for every 16 values; codes, with the low halves of 8 bytes before their high halves.
#[inline(always)]
pub(super) fn nvfp4<S: Simd>(simd: S, block: &[u8; 36], run: usize) -> Run<S> {
    let [low, next_low, high, next_high] = *nibbles(simd, block, 4 + 16 * run).bitcast::<u64x4<S>>();
    let codes = u64x4::simd_from(simd, [low, high, next_low, next_high]).to_bytes();
    let scales = [HALVED_E4M3[usize::from(block[2 * run])], HALVED_E4M3[usize::from(block[2 * run + 1])]];
    Run::in_halves(look_up(DOUBLED_FP4_LEVELS, codes), scales)
}

/// A plain float of 8 bits.
#[inline(always)]
pub(super) fn e4m3(code: u8) -> f32 {
    let magnitude = if code & 0x7f == 0x7f { f32::NAN } else { 2.0 * HALVED_E4M3[usize::from(code)] };
    f32::from_bits(magnitude.to_bits() | u32::from(code & 0x80) << 24)
}

/// Half of each float with 4 bits of exponent and 3 of mantissa. ggml ignores the sign, and reads the
/// positive NaN as zero.
static HALVED_E4M3: [f32; 256] = {
    let (mut scales, mut code) = ([0.0; 256], 0);
    while code < 256 {
        let (exponent, mantissa) = (code >> 3 & 15, code & 7);
        let steps = if exponent == 0 { mantissa } else { (8 + mantissa) << (exponent - 1) };
        scales[code] = if code == 0x7f { 0.0 } else { steps as f32 / 1024.0 };
        code += 1;
    }
    scales
};
