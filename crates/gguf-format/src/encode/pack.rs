//! The ways in which blocks lay out the bits of their codes.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u16x16};

use super::tile::{Codes, RUN};

/// Shifts bytes whose bits stay within them. Few processors shift single bytes.
#[inline(always)]
fn shifted<S: Simd>(bytes: u8x32<S>, from: usize, to: usize) -> u8x32<S> {
    let words = bytes.bitcast::<u16x16<S>>();
    (if to >= from { words << (to - from) as u32 } else { words >> (from - to) as u32 }).to_bytes()
}

/// Takes `width` bits of each code, from bit `from` on. Runs share 32 bytes, lowest bits first, until those
/// are full.
#[inline(always)]
pub(super) fn planes<S: Simd>(codes: &Codes<S>, from: usize, width: usize, out: &mut [u8]) {
    for (runs, out) in codes.chunks_exact(8 / width).zip(out.as_chunks_mut::<RUN>().0) {
        let mut bytes = u8x32::splat(codes[0].simd, 0);
        for (index, &run) in runs.iter().enumerate() {
            bytes |= shifted(run & (((1_u8 << width) - 1) << from), from, index * width);
        }
        bytes.store_slice(out);
    }
}

/// The low four bits of each code, in 16 bytes. The first 16 codes take their low halves.
#[inline(always)]
pub(super) fn nibbles<S: Simd>(run: u8x32<S>, out: &mut [u8]) {
    let run = run & 15;
    (run.split().0 | shifted(run, 0, 4).split().1).store_slice(out);
}

/// The fifth bit of each code, in 4 bytes, and then their [`nibbles`].
#[inline(always)]
pub(super) fn five_bits<S: Simd>(run: u8x32<S>, out: &mut [u8]) {
    out[..4].copy_from_slice(&((run & 16).simd_eq(16).to_bitmask() as u32).to_le_bytes());
    nibbles(run, &mut out[4..]);
}

/// Makes signed codes count from their lowest, which is `-bias`.
#[inline(always)]
pub(super) fn biased<S: Simd>(mut codes: Codes<S>, bias: u8) -> Codes<S> {
    for run in &mut codes {
        *run += bias;
    }
    codes
}
