//! Thirty-two values on their way out of a block, and the pieces from which types put them together.
//!
//! All of this must be inlined, or it would not be compiled for the instruction set that was picked.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i8x32, i16x16, mask8x32, u8x16, u8x32};

pub(super) const LEN: usize = 32;

/// The values `code * scale + offset`. Each half has its own scale.
pub(super) struct Run<S: Simd> {
    /// Signed.
    codes: u8x32<S>,
    scales: [f32; 2],
    offsets: [f32; 2],
}

impl<S: Simd> Run<S> {
    #[inline(always)]
    pub(super) fn new(codes: u8x32<S>, scale: f32) -> Self {
        Self::in_halves(codes, [scale; 2])
    }

    #[inline(always)]
    pub(super) fn in_halves(codes: u8x32<S>, scales: [f32; 2]) -> Self {
        // Adding this zero changes nothing, not even a sign, and so is compiled away.
        Self { codes, scales, offsets: [-0.0; 2] }
    }

    #[inline(always)]
    pub(super) fn plus(self, offsets: [f32; 2]) -> Self {
        Self { offsets, ..self }
    }

    #[inline(always)]
    pub(super) fn store(self, out: &mut [u8; 4 * LEN]) {
        let (first, second) = self.codes.token().widen_i8x32(self.codes.bitcast::<i8x32<S>>());
        let (first_out, second_out) = out.split_at_mut(2 * LEN);
        (to_floats(first) * self.scales[0] + self.offsets[0]).to_bytes().store_slice(first_out);
        (to_floats(second) * self.scales[1] + self.offsets[1]).to_bytes().store_slice(second_out);
    }
}

#[inline(always)]
fn to_floats<S: Simd>(codes: i16x16<S>) -> f32x16<S> {
    let simd = codes.token();
    let (first, second) = simd.widen_i16x16(codes);
    simd.combine_i32x8(first, second).to_float()
}

#[inline(always)]
pub(super) fn u16_at(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(bytemuck::pod_read_unaligned(&block[at..at + 2]))
}

#[inline(always)]
pub(super) fn u32_at(block: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytemuck::pod_read_unaligned(&block[at..at + 4]))
}

#[inline(always)]
pub(super) fn f16_at(block: &[u8], at: usize) -> f32 {
    widen_f16(u16_at(block, at))
}

/// Unlike that of `half`, this has no branch, so the compiler does it once for all the runs of a block.
#[inline(always)]
pub(super) fn widen_f16(code: u16) -> f32 {
    let magnitude = u32::from(code & 0x7fff);
    let subnormal = (magnitude as f32 / 16_777_216.0).to_bits();
    let rebias = select_unpredictable(magnitude < 0x7c00, 127 - 15, 255 - 31);
    let bits = select_unpredictable(magnitude < 0x400, subnormal, (magnitude << 13) + (rebias << 23));
    f32::from_bits(u32::from(code & 0x8000) << 16 | bits)
}

/// The `width` bits with this index among the bytes from `at` on, lowest first.
#[inline(always)]
pub(super) fn field(block: &[u8], at: usize, width: usize, index: usize) -> u8 {
    block[at + index * width / 8] >> (index * width % 8) & ((1 << width) - 1)
}

#[inline(always)]
pub(super) fn bytes<S: Simd>(simd: S, block: &[u8], at: usize) -> u8x32<S> {
    u8x32::from_slice(simd, &block[at..at + LEN])
}

/// The `width` bits with this index, lowest first, of each of the 32 bytes from `at` on. Past a byte's last
/// bits, the index goes on into the next 32 bytes.
#[inline(always)]
pub(super) fn plane<S: Simd>(simd: S, block: &[u8], at: usize, width: usize, index: usize) -> u8x32<S> {
    (bytes(simd, block, at + index * width / 8 * LEN) >> (index * width % 8) as u32) & ((1 << width) - 1)
}

/// The low halves of the 16 bytes from `at` on, and then their high halves.
#[inline(always)]
pub(super) fn nibbles<S: Simd>(simd: S, block: &[u8], at: usize) -> u8x32<S> {
    let bytes = u8x16::from_slice(simd, &block[at..at + 16]);
    simd.combine_u8x16(bytes, bytes >> 4) & 15
}

/// Takes each lane from `set` if its bit is, lowest first, or else from `clear`.
#[inline(always)]
pub(super) fn choose<S: Simd>(bits: u32, set: u8x32<S>, clear: u8x32<S>) -> u8x32<S> {
    mask8x32::from_bitmask(set.token(), bits.into()).select(set, clear)
}

/// Negates the codes whose bit is set.
#[inline(always)]
pub(super) fn with_signs<S: Simd>(codes: u8x32<S>, signs: u32) -> u8x32<S> {
    choose(signs, u8x32::splat(codes.token(), 0) - codes, codes)
}
