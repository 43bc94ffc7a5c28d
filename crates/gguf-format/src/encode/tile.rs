//! The 256 values that are encoded at a time, and their way into codes.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, i32x8, u8x32};

use super::lanes::{LANES, bits, transposed};
use super::levels::Levels;

/// The values in the smallest block.
pub(super) const RUN: usize = 32;
pub(super) const TILE: usize = LANES * RUN;

/// One large block, or eight small ones.
pub(super) struct Tile<'a> {
    pub(super) runs: &'a [[f32; RUN]; LANES],
    pub(super) importance: Option<[&'a [f32; RUN]; LANES]>,
}

/// The code of each value, by run.
pub(super) type Codes<S> = [u8x32<S>; LANES];

impl Tile<'_> {
    #[inline(always)]
    pub(super) fn is_weighted(&self) -> bool {
        self.importance.is_some()
    }

    /// Whether no magnitude is above `limit`, or NaN.
    #[inline(always)]
    pub(super) fn is_within<S: Simd>(&self, simd: S, limit: f32) -> bool {
        let mut largest = i32x8::splat(simd, 0);
        for run in self.runs {
            let [a, b, c, d] = quarters(simd, run);
            largest = largest.max(bits(a.abs()).max(bits(b.abs())).max(bits(c.abs()).max(bits(d.abs()))));
        }
        !largest.simd_gt(limit.to_bits().cast_signed()).any_true()
    }

    /// The lowest and the highest value of each run.
    #[inline(always)]
    pub(super) fn extremes<S: Simd>(&self, simd: S) -> (f32x8<S>, f32x8<S>) {
        let [mut lows, mut highs] = [[f32x4::splat(simd, 0.0); LANES]; 2];
        for (lane, run) in self.runs.iter().enumerate() {
            let [a, b, c, d] = quarters(simd, run);
            let (low, high) = (a.min(b).min(c.min(d)).split(), a.max(b).max(c.max(d)).split());
            (lows[lane], highs[lane]) = (low.0.min(low.1), high.0.max(high.1));
        }
        let ([a, b, c, d], [e, f, g, h]) = (transposed(lows), transposed(highs));
        // Processors differ in which of two zeros is the lower. Adding zero drops the sign.
        (a.min(b).min(c.min(d)) + 0.0, e.max(f).max(g.max(h)) + 0.0)
    }

    /// What `code` makes of `(value - offset) * inverse`. A group has `TILE / inverses.len()` values.
    #[inline(always)]
    pub(super) fn codes_by<S: Simd>(
        &self,
        simd: S,
        inverses: &[f32],
        offsets: Option<&[f32]>,
        code: impl Fn(f32x8<S>) -> i32x8<S>,
    ) -> Codes<S> {
        let mut codes = [u8x32::splat(simd, 0); LANES];
        for (index, run) in self.runs.iter().enumerate() {
            let mut wide = [i32x8::splat(simd, 0); 4];
            for (quarter, values) in quarters(simd, run).into_iter().enumerate() {
                let group = (4 * index + quarter) * inverses.len() / (4 * LANES);
                let shifted = if let Some(offsets) = offsets { values - offsets[group] } else { values };
                wide[quarter] = code(shifted * inverses[group]);
            }
            let [a, b, c, d] = wide;
            let (first, second) = (simd.saturating_narrow_i32x8(a, b), simd.saturating_narrow_i32x8(c, d));
            codes[index] = simd.saturating_narrow_i16x16(first, second).to_bytes();
        }
        codes
    }

    /// The codes of the nearest levels.
    #[inline(always)]
    pub(super) fn codes<S: Simd>(
        &self,
        simd: S,
        inverses: &[f32],
        offsets: Option<&[f32]>,
        levels: impl Levels,
    ) -> Codes<S> {
        self.codes_by(
            simd,
            inverses,
            offsets,
            #[inline(always)]
            |x| levels.code(x),
        )
    }
}

#[inline(always)]
fn quarters<S: Simd>(simd: S, run: &[f32; RUN]) -> [f32x8<S>; 4] {
    let [a, b, c, d]: [[f32; LANES]; 4] = bytemuck::cast(*run);
    [a.simd_into(simd), b.simd_into(simd), c.simd_into(simd), d.simd_into(simd)]
}
