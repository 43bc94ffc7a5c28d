//! Types whose codes each choose 8 or 4 values from a table, which ggml calls a grid. A block has 256
//! values. Each comment lists its fields in order.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8, u64x4};

use super::run::{Run, choose, f16_at, field, u16_at, u32_at, widen_f16, with_signs};
use super::tables::{IQ1_GRID, IQ2_S_GRID, IQ2_XS_GRID, IQ2_XXS_GRID, IQ3_S_GRID, IQ3_XXS_GRID};

/// The four rows of `grid` whose numbers `row` gives.
#[inline(always)]
fn rows_of_8<S: Simd>(simd: S, grid: &[[u8; 8]], row: impl Fn(usize) -> usize) -> u8x32<S> {
    u64x4::from_fn(simd, |index| u64::from_ne_bytes(grid[row(index)])).to_bytes()
}

/// The eight rows of `grid` whose numbers `row` gives.
#[inline(always)]
fn rows_of_4<S: Simd>(simd: S, grid: &[[u8; 4]], row: impl Fn(usize) -> usize) -> u8x32<S> {
    u32x8::from_fn(simd, |index| u32::from_ne_bytes(grid[row(index)])).to_bytes()
}

/// Of every 8 values an even number is negative, so the last sign follows from the other 7.
#[inline(always)]
fn complete_signs(sevens: impl Fn(usize) -> u32) -> u32 {
    let signs =
        (sevens(0) & 127) | (sevens(1) & 127) << 8 | (sevens(2) & 127) << 16 | (sevens(3) & 127) << 24;
    let parity = signs ^ signs << 4;
    let parity = parity ^ (parity << 2 & 0xfcfc_fcfc);
    signs | (parity ^ parity << 1) & 0x8080_8080
}

/// `scale` times the odd number with this index, in steps of `unit`. No product is ever rounded.
#[inline(always)]
fn odd_multiple(scale: f32, unit: f32, index: u8) -> f32 {
    scale * unit * f32::from(2 * index + 1)
}

/// The scales of a run's halves, from the block's scale and the 4-bit factors at `at`.
#[inline(always)]
fn iq2_scales(block: &[u8], at: usize, run: usize) -> [f32; 2] {
    let (scale, factors) = (f16_at(block, 0), block[at + run]);
    [odd_multiple(scale, 0.125, factors & 15), odd_multiple(scale, 0.125, factors >> 4)]
}

/// Scale; for each run 4 rows, and a word of 4 times 7 signs and a factor.
#[inline(always)]
pub(super) fn iq2_xxs<S: Simd>(simd: S, block: &[u8; 66], run: usize) -> Run<S> {
    let codes = rows_of_8(simd, &IQ2_XXS_GRID, |index| block[2 + 8 * run + index].into());
    let word = u32_at(block, 6 + 8 * run);
    let signs = complete_signs(|index| word >> (7 * index));
    Run::new(with_signs(codes, signs), odd_multiple(f16_at(block, 0), 0.125, (word >> 28) as u8))
}

/// Scale; words of a 9-bit row and 7 signs; factors.
#[inline(always)]
pub(super) fn iq2_xs<S: Simd>(simd: S, block: &[u8; 74], run: usize) -> Run<S> {
    let word = |index: usize| u16_at(block, 2 + 8 * run + 2 * index);
    let codes = rows_of_8(simd, &IQ2_XS_GRID, |index| usize::from(word(index) & 511));
    let signs = complete_signs(|index| u32::from(word(index) >> 9));
    Run::in_halves(with_signs(codes, signs), iq2_scales(block, 66, run))
}

/// Scale; the rows' low bytes; signs; the rows' top two bits; factors.
#[inline(always)]
pub(super) fn iq2_s<S: Simd>(simd: S, block: &[u8; 82], run: usize) -> Run<S> {
    let tops = usize::from(block[66 + run]);
    let row = |index: usize| usize::from(block[2 + 4 * run + index]) | (tops >> (2 * index) & 3) << 8;
    let codes = rows_of_8(simd, &IQ2_S_GRID, row);
    Run::in_halves(with_signs(codes, u32_at(block, 34 + 4 * run)), iq2_scales(block, 74, run))
}

/// Scale; rows; for each run a word of 4 times 7 signs and a factor.
#[inline(always)]
pub(super) fn iq3_xxs<S: Simd>(simd: S, block: &[u8; 98], run: usize) -> Run<S> {
    let codes = rows_of_4(simd, &IQ3_XXS_GRID, |index| block[2 + 8 * run + index].into());
    let word = u32_at(block, 66 + 4 * run);
    let signs = complete_signs(|index| word >> (7 * index));
    Run::new(with_signs(codes, signs), odd_multiple(f16_at(block, 0), 0.25, (word >> 28) as u8))
}

/// Scale; the rows' low bytes; their top bits; signs; a 4-bit factor for each run.
#[inline(always)]
pub(super) fn iq3_s<S: Simd>(simd: S, block: &[u8; 110], run: usize) -> Run<S> {
    let tops = usize::from(block[66 + run]);
    let row = |index: usize| usize::from(block[2 + 8 * run + index]) | (tops >> index & 1) << 8;
    let codes = with_signs(rows_of_4(simd, &IQ3_S_GRID, row), u32_at(block, 74 + 4 * run));
    Run::new(codes, odd_multiple(f16_at(block, 0), 1.0, field(block, 106, 4, run)))
}

/// The 1-bit types move each of -1, 0 and 1 an eighth up or down, so their codes count eighths.
#[inline(always)]
fn nudged<S: Simd>(eighths: u8x32<S>, down: u32) -> u8x32<S> {
    choose(down, eighths - 1, eighths + 1)
}

/// Scale; the rows' low bytes; for each run a word of the rows' top 3 bits, a 3-bit factor and a nudge.
#[inline(always)]
pub(super) fn iq1_s<S: Simd>(simd: S, block: &[u8; 50], run: usize) -> Run<S> {
    let word = u16_at(block, 34 + 2 * run);
    let row =
        |index: usize| usize::from(block[2 + 4 * run + index]) | usize::from(word >> (3 * index) & 7) << 8;
    let codes = nudged(rows_of_8(simd, &IQ1_GRID, row), u32::from(word >> 15) * u32::MAX);
    Run::new(codes, odd_multiple(f16_at(block, 0), 0.125, (word >> 12 & 7) as u8))
}

/// The rows' low bytes; for each row its top 3 bits and a nudge; 4 words, each of four 3-bit factors and a
/// quarter of the scale.
#[inline(always)]
pub(super) fn iq1_m<S: Simd>(simd: S, block: &[u8; 56], run: usize) -> Run<S> {
    let quarter = |index: usize| u16_at(block, 48 + 2 * index) >> 12 << (4 * index);
    let scale = widen_f16(quarter(0) | quarter(1) | quarter(2) | quarter(3));
    let factors = (u16_at(block, 48 + run / 2 * 2) >> (run % 2 * 6)) as u8;

    let tops = u16_at(block, 32 + 2 * run);
    let row = |index: usize| usize::from(block[4 * run + index]) | usize::from(tops >> (4 * index) & 7) << 8;
    let down = |index: usize| (u32::from(tops >> (4 * index + 3) & 1) * 255) << (8 * index);
    let codes = nudged(rows_of_8(simd, &IQ1_GRID, row), down(0) | down(1) | down(2) | down(3));
    Run::in_halves(
        codes,
        [odd_multiple(scale, 0.125, factors & 7), odd_multiple(scale, 0.125, factors >> 3 & 7)],
    )
}
