//! From a tile to its scales and codes, for each of the four ways in which blocks keep scales.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

use super::groups::Groups;
use super::lanes::{LANES, reciprocal, to_half};
use super::levels::{Even, Levels};
use super::plans::Plan;
use super::search::{self, Storable};
use super::tile::{Codes, RUN, Tile};

/// How far beyond its first guess a half must be able to go.
pub(super) const HEADROOM: f32 = 1.25;

/// The bits of a half for each run, which is its scale.
#[inline(always)]
pub(super) fn scales<S: Simd>(
    simd: S,
    tile: &Tile<'_>,
    levels: impl Levels,
    trials: &[f32],
) -> (i32x8<S>, Codes<S>) {
    let mut groups = Groups::<S, RUN>::empty(simd);
    groups.load(simd, tile, 0);
    let storable = Storable::halves(groups.peak() * (HEADROOM / levels.depth()));
    let scales = search::scale(&groups, levels, &storable, trials) * storable.unit;
    (to_half(scales).1, tile.codes(simd, &*reciprocal(scales), None, levels))
}

/// The bits of two halves for each run, which are its scale and its offset.
#[inline(always)]
pub(super) fn scales_and_offsets<S: Simd>(
    simd: S,
    tile: &Tile<'_>,
    top: f32,
    trials: &[[f32; 2]],
) -> ([i32x8<S>; 2], Codes<S>) {
    let mut groups = Groups::<S, RUN>::empty(simd);
    groups.load(simd, tile, 0);
    let step = (groups.high - groups.low) * (HEADROOM / top);
    let storable = [Storable::halves(step), Storable::halves(groups.low.abs() + step)];
    let [scales, offsets] = search::scale_and_offset(&groups, top, &storable, trials);
    let (scales, offsets) = (scales * storable[0].unit, offsets * storable[1].unit);
    let codes = tile.codes(simd, &*reciprocal(scales), Some(&*offsets), Even([0.0, top]));
    ([to_half(scales).1, to_half(offsets).1], codes)
}

/// A half that a block's groups share, and the factor of each.
pub(super) struct Shared<const PARTS: usize> {
    pub(super) unit: [u8; 2],
    pub(super) factors: [[u8; LANES]; PARTS],
}

impl<const PARTS: usize> Shared<PARTS> {
    #[inline(always)]
    fn new<S: Simd>(unit: f32x8<S>, wide: [f32x8<S>; PARTS]) -> Self {
        let mut factors = [[0; LANES]; PARTS];
        for (factors, wide) in factors.iter_mut().zip(wide) {
            *factors = wide.to_int::<i32x8<S>>().to_array().map(|factor| factor as u8);
        }
        Self { unit: (to_half(unit).1[0] as u16).to_le_bytes(), factors }
    }
}

/// Signed factors, from `-most` to `most - 1`, for groups of `LEN`.
#[inline(always)]
pub(super) fn shared_scale<S: Simd, const LEN: usize, const PARTS: usize>(
    simd: S,
    tile: &Tile<'_>,
    levels: impl Levels,
    most: f32,
    plan: &Plan<f32>,
) -> (Shared<PARTS>, Codes<S>) {
    let zero = f32x8::splat(simd, 0.0);
    let (mut parts, mut low, mut high) = ([Groups::<S, LEN>::empty(simd); PARTS], zero, zero);
    for (part, groups) in parts.iter_mut().enumerate() {
        groups.load(simd, tile, part);
        (low, high) = (low.min(groups.low), high.max(groups.high));
    }
    // Levels and factors both go further below zero than above, so the peak gets two negative ones.
    let (low, high) = (low.reduce_min(), high.reduce_max());
    let peak = if high >= -low { high } else { low };
    let storable = Storable::multiples(simd, peak / (levels.depth() * plan.widest), [-most, most - 1.0]);
    let (mut factors, mut inverses) = ([zero; PARTS], [[0.0; LANES]; PARTS]);
    for (part, groups) in parts.iter().enumerate() {
        factors[part] = search::scale(groups, levels, &storable, plan.trials);
        inverses[part] = *reciprocal(factors[part] * storable.unit);
    }
    (Shared::new(storable.unit, factors), tile.codes(simd, inverses.as_flattened(), None, levels))
}

/// Factors from 0 to `most` for groups of `LEN`: of the scale, and of a minimum, which is subtracted.
#[inline(always)]
pub(super) fn shared_scale_and_minimum<S: Simd, const LEN: usize, const PARTS: usize>(
    simd: S,
    tile: &Tile<'_>,
    top: f32,
    most: f32,
    plan: &Plan<[f32; 2]>,
) -> ([Shared<PARTS>; 2], Codes<S>) {
    let zero = f32x8::splat(simd, 0.0);
    let (mut parts, mut low, mut range) = ([Groups::<S, LEN>::empty(simd); PARTS], zero, zero);
    for (part, groups) in parts.iter_mut().enumerate() {
        groups.load(simd, tile, part);
        groups.low = groups.low.min(zero);
        (low, range) = (low.min(groups.low), range.max(groups.high - groups.low));
    }
    let storable = [
        Storable::multiples(simd, range.reduce_max() / (top * plan.widest), [0.0, most]),
        Storable::multiples(simd, -low.reduce_min().abs() / most, [0.0, most]),
    ];
    let [mut scales, mut minima] = [[zero; PARTS]; 2];
    let [mut inverses, mut offsets] = [[[0.0; LANES]; PARTS]; 2];
    for (part, groups) in parts.iter().enumerate() {
        [scales[part], minima[part]] = search::scale_and_offset(groups, top, &storable, plan.trials);
        inverses[part] = *reciprocal(scales[part] * storable[0].unit);
        offsets[part] = *(minima[part] * storable[1].unit);
    }
    let codes = tile.codes(simd, inverses.as_flattened(), Some(offsets.as_flattened()), Even([0.0, top]));
    ([Shared::new(storable[0].unit, scales), Shared::new(-storable[1].unit, minima)], codes)
}
