//! The number that a code stands for, before it is scaled.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i8x32, i16x16, u8x16, u8x32, u8x64, u16x16};

use crate::kernels::cast::from_e4m3fn;

/// Codes that are decoded in one step.
pub(super) const STEP: usize = 32;

/// Their numbers.
pub(super) type Halves<S> = [f32x16<S>; 2];

#[derive(Clone, Debug)]
pub(crate) enum Code {
    UInt8,
    Int8,
    Float8E4M3Fn,
    Float32,
    /// A byte below 16 picks a number. Each row holds one byte of all of them, so that a shuffle looks it up.
    Nibble([[u8; 16]; 4]),
    /// A byte picks a number.
    Byte(Arc<[f32; 256]>),
}

impl Code {
    /// Floats of four bits: a sign, two of exponent and one of mantissa.
    pub(crate) fn e2m1() -> Self {
        Self::nibble([0., 0.5, 1., 1.5, 2., 3., 4., 6., -0., -0.5, -1., -1.5, -2., -3., -4., -6.])
    }

    pub(crate) fn nibble(numbers: [f32; 16]) -> Self {
        Self::Nibble(std::array::from_fn(|byte| numbers.map(|number| number.to_le_bytes()[byte])))
    }

    /// Bytes in a code.
    #[inline(always)]
    pub(super) fn width(&self) -> usize {
        if matches!(self, Self::Float32) { 4 } else { 1 }
    }

    #[inline(always)]
    pub(super) fn decode<S: Simd>(&self, simd: S, codes: &[u8], out: &mut [f32]) {
        #[inline(always)]
        fn each(codes: &[u8], out: &mut [f32], decode: impl Fn(u8) -> f32) {
            for (number, &code) in out.iter_mut().zip(codes) {
                *number = decode(code);
            }
        }
        match self {
            Self::UInt8 => each(codes, out, f32::from),
            Self::Int8 => each(codes, out, |code| code.cast_signed().into()),
            Self::Float8E4M3Fn => each(codes, out, from_e4m3fn),
            Self::Float32 => bytemuck::cast_slice_mut(out).copy_from_slice(codes),
            Self::Byte(numbers) => each(codes, out, |code| numbers[usize::from(code)]),
            Self::Nibble(rows) => {
                let ((vectors, rest), (outs, out_rest)) = (codes.as_chunks(), out.as_chunks_mut());
                for (codes, out) in vectors.iter().zip::<&mut [[f32; STEP]]>(outs) {
                    let [first, second] = look_up(simd, rows, codes);
                    *out = bytemuck::cast([*first, *second]);
                }
                each(rest, out_rest, |code| f32::from_le_bytes(rows.map(|row| row[usize::from(code % 16)])));
            }
        }
    }
}

#[inline(always)]
pub(super) fn unsigned<S: Simd>(simd: S, codes: &[u8; STEP]) -> Halves<S> {
    let (first, second) = simd.widen_u8x32(u8x32::from_slice(simd, codes));
    [to_floats(first.bitcast()), to_floats(second.bitcast())]
}

#[inline(always)]
pub(super) fn signed<S: Simd>(simd: S, codes: &[u8; STEP]) -> Halves<S> {
    let (first, second) = simd.widen_i8x32(u8x32::from_slice(simd, codes).bitcast::<i8x32<S>>());
    [to_floats(first), to_floats(second)]
}

#[inline(always)]
fn to_floats<S: Simd>(integers: i16x16<S>) -> f32x16<S> {
    let simd = integers.token();
    let (first, second) = simd.widen_i16x16(integers);
    simd.combine_i32x8(first, second).to_float()
}

#[inline(always)]
pub(super) fn floats<S: Simd>(simd: S, bytes: &[u8; 4 * STEP]) -> Halves<S> {
    [u8x64::from_slice(simd, &bytes[..64]).bitcast(), u8x64::from_slice(simd, &bytes[64..]).bitcast()]
}

/// Only the upper two bytes of such a number have bits, and bytes are worked out four times as many at once.
#[inline(always)]
pub(super) fn e4m3<S: Simd>(simd: S, codes: &[u8; STEP]) -> Halves<S> {
    // What the subnormal codes add to the bytes of a normal one. NaN is the code before them, modulo 128.
    const HIGH: [u8; 16] = [0x3c, 0xc4, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    const LOW: [u8; 16] = [0, 0, 0xf0, 0x60, 0x90, 0xc0, 0xd0, 0xe0, 0xf0, 0, 0, 0, 0, 0, 0, 0];

    let codes = u8x32::from_slice(simd, codes);
    let special = ((codes + 1) & 0x7f).min(u8x32::splat(simd, 15));
    let high = ((codes >> 4) & 7) + 60 + byte_at(&HIGH, special);
    let (first, second) = ((codes << 4) + byte_at(&LOW, special)).interleave(high | (codes & 0x80));
    let none = u8x32::splat(simd, 0);
    [joined(none, first), joined(none, second)]
}

#[inline(always)]
pub(super) fn look_up<S: Simd>(simd: S, rows: &[[u8; 16]; 4], codes: &[u8; STEP]) -> Halves<S> {
    let codes = u8x32::from_slice(simd, codes);
    let lower = byte_at(&rows[0], codes).interleave(byte_at(&rows[1], codes));
    let upper = byte_at(&rows[2], codes).interleave(byte_at(&rows[3], codes));
    [joined(lower.0, upper.0), joined(lower.1, upper.1)]
}

#[inline(always)]
fn byte_at<S: Simd>(table: &[u8; 16], index: u8x32<S>) -> u8x32<S> {
    u8x32::block_splat(u8x16::from_slice(index.token(), table)).swizzle_dyn_within_blocks(index)
}

/// The floats with these lower and upper 16 bits.
#[inline(always)]
fn joined<S: Simd>(lower: u8x32<S>, upper: u8x32<S>) -> f32x16<S> {
    let (first, second) = lower.bitcast::<u16x16<S>>().interleave(upper.bitcast::<u16x16<S>>());
    lower.token().combine_u16x16(first, second).bitcast()
}
