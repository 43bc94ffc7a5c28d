//! The number that a code stands for, before it is scaled.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8};

use crate::kernels::cast::from_e4m3fn;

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
                for (codes, out) in vectors.iter().zip(outs) {
                    look_up(simd, rows, codes, out);
                }
                each(rest, out_rest, |code| f32::from_le_bytes(rows.map(|row| row[usize::from(code % 16)])));
            }
        }
    }
}

#[inline(always)]
fn look_up<S: Simd>(simd: S, rows: &[[u8; 16]; 4], codes: &[u8; 16], out: &mut [f32; 16]) {
    let codes = u8x16::from_slice(simd, codes);
    let byte = |index: usize| u8x16::from_slice(simd, &rows[index]);
    let lower = byte(0).swizzle_dyn(codes).interleave(byte(1).swizzle_dyn(codes));
    let upper = byte(2).swizzle_dyn(codes).interleave(byte(3).swizzle_dyn(codes));
    let (first, second) = lower.0.bitcast::<u16x8<S>>().interleave(upper.0.bitcast::<u16x8<S>>());
    let (third, fourth) = lower.1.bitcast::<u16x8<S>>().interleave(upper.1.bitcast::<u16x8<S>>());
    *out = bytemuck::cast([*first, *second, *third, *fourth]);
}
