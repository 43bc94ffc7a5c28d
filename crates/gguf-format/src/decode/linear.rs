//! Types with evenly spaced levels and one scale in a block. Each comment lists a block's fields in order.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u32x4};

use super::run::{Run, bytes, choose, f16_at, nibbles, plane, u32_at, with_signs};

/// Scale; a bit for each value, set if it is positive.
#[inline(always)]
pub(super) fn q1_0<S: Simd>(simd: S, block: &[u8; 18], run: usize) -> Run<S> {
    Run::new(with_signs(u8x32::splat(simd, 1), !u32_at(block, 2 + 4 * run)), f16_at(block, 0))
}

/// Scale; codes of two bits, in order.
#[inline(always)]
pub(super) fn q2_0<S: Simd>(simd: S, block: &[u8; 18], run: usize) -> Run<S> {
    let bytes = u8x16::from_slice(simd, &block[2..]);
    let halves = (bytes & 15).interleave(bytes >> 4);
    let halves = if run == 0 { halves.0 } else { halves.1 };
    let (first, second) = (halves & 3).interleave(halves >> 2);
    Run::new(simd.combine_u8x16(first, second) - 1, f16_at(block, 0))
}

/// Scale; codes.
#[inline(always)]
pub(super) fn q4_0<S: Simd>(simd: S, block: &[u8; 18], _: usize) -> Run<S> {
    Run::new(nibbles(simd, block, 2) - 8, f16_at(block, 0))
}

/// Scale; offset; codes.
#[inline(always)]
pub(super) fn q4_1<S: Simd>(simd: S, block: &[u8; 20], _: usize) -> Run<S> {
    Run::new(nibbles(simd, block, 4), f16_at(block, 0)).plus([f16_at(block, 2); 2])
}

/// The fifth bit of each code; their other four.
#[inline(always)]
fn five_bits<S: Simd>(simd: S, block: &[u8], at: usize) -> u8x32<S> {
    let low = nibbles(simd, block, at + 4);
    choose(u32_at(block, at), low | 16, low)
}

/// Scale; codes.
#[inline(always)]
pub(super) fn q5_0<S: Simd>(simd: S, block: &[u8; 22], _: usize) -> Run<S> {
    Run::new(five_bits(simd, block, 2) - 16, f16_at(block, 0))
}

/// Scale; offset; codes.
#[inline(always)]
pub(super) fn q5_1<S: Simd>(simd: S, block: &[u8; 24], _: usize) -> Run<S> {
    Run::new(five_bits(simd, block, 4), f16_at(block, 0)).plus([f16_at(block, 2); 2])
}

/// Scale; codes.
#[inline(always)]
pub(super) fn q8_0<S: Simd>(simd: S, block: &[u8; 34], _: usize) -> Run<S> {
    Run::new(bytes(simd, block, 2), f16_at(block, 0))
}

/// Scale; a sum, which only speeds up products; codes.
#[inline(always)]
pub(super) fn q8_1<S: Simd>(simd: S, block: &[u8; 36], _: usize) -> Run<S> {
    Run::new(bytes(simd, block, 4), f16_at(block, 0))
}

/// 32 and then 16 bytes of five ternary digits; 4 bytes of four; scale.
///
/// A byte is a fraction of 256. Multiplying it by 3 drops its first digit.
#[inline(always)]
pub(super) fn tq1_0<S: Simd>(simd: S, block: &[u8; 54], run: usize) -> Run<S> {
    const POWERS: [u8; 5] = [1, 3, 9, 27, 81];
    let middle = u8x16::from_slice(simd, &block[32..48]);
    let fractions = match run {
        0..5 => bytes(simd, block, 0) * POWERS[run],
        5..7 => simd.combine_u8x16(middle * POWERS[2 * run - 10], middle * POWERS[2 * run - 9]),
        _ => {
            let last = u32x4::splat(simd, bytemuck::pod_read_unaligned(&block[48..52])).to_bytes();
            let powers = u8x16::simd_from(simd, [1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27]);
            simd.combine_u8x16(middle * POWERS[4], last * powers)
        }
    };
    let upper = fractions.simd_gt(170).select(u8x32::splat(simd, 2), u8x32::splat(simd, 1));
    Run::new(fractions.simd_gt(85).select(upper, u8x32::splat(simd, 0)) - 1, f16_at(block, 52))
}

/// Ternary digits in two bits each; scale.
#[inline(always)]
pub(super) fn tq2_0<S: Simd>(simd: S, block: &[u8; 66], run: usize) -> Run<S> {
    Run::new(plane(simd, block, 0, 2, run) - 1, f16_at(block, 64))
}
