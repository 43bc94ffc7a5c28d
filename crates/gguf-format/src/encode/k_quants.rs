//! Types with blocks of 256, in which each group of values has a small integer factor for the block's
//! scale. Each comment lists a block's fields in order.

use fearless_simd::Simd;

use super::fit::{self, Shared};
use super::levels::{Even, Iq4};
use super::minima;
use super::pack::{biased, nibbles, planes};
use super::plans;
use super::tile::Tile;

/// For every 16 values, 4-bit factors of the scale and the minimum; codes; scale; minimum.
#[inline(always)]
pub(super) fn q2_k<S: Simd>(simd: S, tile: &Tile<'_>, [block]: &mut [[u8; 84]; 1]) {
    let ([scale, minimum], codes) = minima::fit::<S, 16, 2>(simd, tile, 3.0, 15.0, &plans::Q2_K);
    for (group, byte) in block[..16].iter_mut().enumerate() {
        *byte = scale.factors.as_flattened()[group] | minimum.factors.as_flattened()[group] << 4;
    }
    planes(&codes, 0, 2, &mut block[16..80]);
    block[80..].copy_from_slice([scale.unit, minimum.unit].as_flattened());
}

/// The codes' third bits; their other two; a 6-bit factor for every 16 values; scale.
#[inline(always)]
pub(super) fn q3_k<S: Simd>(simd: S, tile: &Tile<'_>, [block]: &mut [[u8; 110]; 1]) {
    let (scale, codes) = fit::shared_scale::<S, 16, 2>(
        simd,
        tile,
        Even([-4.0, 3.0]),
        32.0,
        plans::Q3_K.of(tile.is_weighted()),
        &[],
    );
    let codes = biased(codes, 4);
    planes(&codes, 2, 1, &mut block[..32]);
    planes(&codes, 0, 2, &mut block[32..96]);
    block[96..108].fill(0);
    for (group, factor) in scale.factors.as_flattened().iter().enumerate() {
        let factor = factor.wrapping_add(32);
        block[96 + group % 8] |= (factor & 15) << (group / 8 * 4);
        block[104 + group % 4] |= factor >> 4 << (group / 4 * 2);
    }
    block[108..].copy_from_slice(&scale.unit);
}

/// What `Q4_K` and `Q5_K` start with: scale; minimum; 6-bit factors of both for every 32 values.
///
/// The factors of the first four runs have a byte each. Their spare bits are the top of the others'.
#[inline(always)]
fn scale_and_minimum([scale, minimum]: [Shared<1>; 2], out: &mut [u8]) {
    out[..4].copy_from_slice([scale.unit, minimum.unit].as_flattened());
    let ([scales], [minima]) = (scale.factors, minimum.factors);
    for run in 0..4 {
        out[4 + run] = scales[run] | scales[run + 4] >> 4 << 6;
        out[8 + run] = minima[run] | minima[run + 4] >> 4 << 6;
        out[12 + run] = scales[run + 4] & 15 | minima[run + 4] << 4;
    }
}

/// Scales; codes.
#[inline(always)]
pub(super) fn q4_k<S: Simd>(simd: S, tile: &Tile<'_>, [block]: &mut [[u8; 144]; 1]) {
    let (shared, codes) = minima::fit::<S, 32, 1>(simd, tile, 15.0, 63.0, &plans::Q4_K);
    scale_and_minimum(shared, block);
    planes(&codes, 0, 4, &mut block[16..]);
}

/// Scales; the codes' fifth bits; their other four.
#[inline(always)]
pub(super) fn q5_k<S: Simd>(simd: S, tile: &Tile<'_>, [block]: &mut [[u8; 176]; 1]) {
    let (shared, codes) = minima::fit::<S, 32, 1>(simd, tile, 31.0, 63.0, &plans::Q5_K);
    scale_and_minimum(shared, block);
    planes(&codes, 4, 1, &mut block[16..48]);
    planes(&codes, 0, 4, &mut block[48..]);
}

/// The codes' low four bits, in planes of 64; their other two; a signed factor for every 16 values; scale.
#[inline(always)]
pub(super) fn q6_k<S: Simd>(simd: S, tile: &Tile<'_>, [block]: &mut [[u8; 210]; 1]) {
    let (scale, codes) = fit::shared_scale::<S, 16, 2>(
        simd,
        tile,
        Even([-32.0, 31.0]),
        128.0,
        plans::Q6_K.of(tile.is_weighted()),
        &[],
    );
    let codes @ [a, b, c, d, e, f, g, h] = biased(codes, 32);
    planes(&[a, c, b, d, e, g, f, h], 0, 4, &mut block[..128]);
    planes(&codes, 4, 2, &mut block[128..192]);
    block[192..208].copy_from_slice(scale.factors.as_flattened());
    block[208..].copy_from_slice(&scale.unit);
}

/// Scale; the top two bits of a factor for every 32 values; its other four; codes.
#[inline(always)]
pub(super) fn iq4_xs<S: Simd>(simd: S, tile: &Tile<'_>, [block]: &mut [[u8; 136]; 1]) {
    let (plan, scouts) = (plans::IQ4_XS.of(tile.is_weighted()), plans::IQ4_XS_SCOUTS.of(tile.is_weighted()));
    let (scale, codes) = fit::shared_scale::<S, 32, 1>(simd, tile, Iq4, 32.0, plan, scouts);
    block[..2].copy_from_slice(&scale.unit);
    block[2..8].fill(0);
    for (run, factor) in scale.factors[0].into_iter().enumerate() {
        let factor = factor.wrapping_add(32);
        block[2 + run / 4] |= factor >> 4 << (run % 4 * 2);
        block[4 + run / 2] |= (factor & 15) << (run % 2 * 4);
        nibbles(codes[run], &mut block[8 + 16 * run..][..16]);
    }
}
