//! Types with blocks of 256, in which each group of values has a small integer factor for the block's
//! scale. Each comment lists a block's fields in order.

use fearless_simd::Simd;

use super::run::{Run, bytes, f16_at, field, plane, u32_at};

/// For every 16 values, 4-bit factors of the scale and the minimum; codes; scale; minimum.
#[inline(always)]
pub(super) fn q2_k<S: Simd>(simd: S, block: &[u8; 84], run: usize) -> Run<S> {
    let (scale, minimum) = (f16_at(block, 80), f16_at(block, 82));
    let (first, second) = (block[2 * run], block[2 * run + 1]);
    Run::in_halves(
        plane(simd, block, 16, 2, run),
        [scale * f32::from(first & 15), scale * f32::from(second & 15)],
    )
    .plus([-(minimum * f32::from(first >> 4)), -(minimum * f32::from(second >> 4))])
}

/// The codes' third bits; their other two; a 6-bit factor for every 16 values; scale.
#[inline(always)]
pub(super) fn q3_k<S: Simd>(simd: S, block: &[u8; 110], run: usize) -> Run<S> {
    #[inline(always)]
    fn factor(block: &[u8], group: usize) -> f32 {
        let (low, high) =
            (field(block, 96 + group % 8, 4, group / 8), field(block, 104 + group % 4, 2, group / 4));
        f32::from((low | high << 4).cast_signed() - 32)
    }
    let codes = plane(simd, block, 32, 2, run) | plane(simd, block, 0, 1, run) << 2;
    let scale = f16_at(block, 108);
    Run::in_halves(codes - 4, [scale * factor(block, 2 * run), scale * factor(block, 2 * run + 1)])
}

/// What `Q4_K` and `Q5_K` start with: scale; minimum; 6-bit factors of both for every 32 values.
///
/// The factors of the first four runs have a byte each. Their spare bits are the top of the others'.
#[inline(always)]
fn scale_and_offset(block: &[u8], run: usize) -> (f32, f32) {
    let (scales, minima, rest) = (u32_at(block, 4), u32_at(block, 8), u32_at(block, 12));
    #[inline(always)]
    fn factor(own: u32, nibbles: u32, run: usize) -> f32 {
        let (early, late) = (own & 0x3f3f_3f3f, nibbles & 0x0f0f_0f0f | own >> 2 & 0x3030_3030);
        f32::from(((u64::from(early) | u64::from(late) << 32) >> (8 * run)) as u8)
    }
    (f16_at(block, 0) * factor(scales, rest, run), -(f16_at(block, 2) * factor(minima, rest >> 4, run)))
}

/// Scales; codes.
#[inline(always)]
pub(super) fn q4_k<S: Simd>(simd: S, block: &[u8; 144], run: usize) -> Run<S> {
    let (scale, offset) = scale_and_offset(block, run);
    Run::new(plane(simd, block, 16, 4, run), scale).plus([offset; 2])
}

/// Scales; the codes' fifth bits; their other four.
#[inline(always)]
pub(super) fn q5_k<S: Simd>(simd: S, block: &[u8; 176], run: usize) -> Run<S> {
    let (scale, offset) = scale_and_offset(block, run);
    Run::new(plane(simd, block, 48, 4, run) | plane(simd, block, 16, 1, run) << 4, scale).plus([offset; 2])
}

/// The codes' low four bits, in planes of 64; their other two; a signed factor for every 16 values; scale.
#[inline(always)]
pub(super) fn q6_k<S: Simd>(simd: S, block: &[u8; 210], run: usize) -> Run<S> {
    let low = plane(simd, block, run / 4 * 64 + run % 2 * 32, 4, run / 2 % 2);
    let codes = low | plane(simd, block, 128, 2, run) << 4;
    let scale = f16_at(block, 208);
    let (first, second) = (block[192 + 2 * run].cast_signed(), block[193 + 2 * run].cast_signed());
    Run::in_halves(codes - 32, [scale * f32::from(first), scale * f32::from(second)])
}

/// An `f32` scale; codes; sums, which only speed up products.
#[inline(always)]
pub(super) fn q8_k<S: Simd>(simd: S, block: &[u8; 292], run: usize) -> Run<S> {
    Run::new(bytes(simd, block, 4 + 32 * run), f32::from_bits(u32_at(block, 0)))
}
