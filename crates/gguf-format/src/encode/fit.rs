//! From a tile to its scales and codes, for three of the ways in which blocks keep scales. The fourth is in
//! [`minima`](super::minima).

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

use super::groups::Groups;
use super::lanes::{LANES, reciprocal, to_half};
use super::levels::{Even, Levels};
use super::plans::Plan;
use super::search::{self, Line};
use super::storable::{Halves, Multiples};
use super::tile::{Codes, RUN, Tile};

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
    let scales = search::scale(&groups, levels, &Halves, trials);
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
    let Line { scale: scales, offset: offsets, .. } =
        search::scale_and_offset(&groups, top, &[Halves, Halves], trials);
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
    pub(super) fn new<S: Simd>(unit: f32x8<S>, wide: [f32x8<S>; PARTS]) -> Self {
        let mut factors = [[0; LANES]; PARTS];
        for (factors, wide) in factors.iter_mut().zip(wide) {
            *factors = wide.to_int::<i32x8<S>>().to_array().map(|factor| factor as u8);
        }
        Self { unit: (to_half(unit).1[0] as u16).to_le_bytes(), factors }
    }
}

/// Signed factors, from `-most` to `most - 1`, for groups of `LEN`. They reach the scales that the trials
/// in `scouts` find.
#[inline(always)]
pub(super) fn shared_scale<S: Simd, const LEN: usize, const PARTS: usize>(
    simd: S,
    tile: &Tile<'_>,
    levels: impl Levels,
    most: f32,
    plan: &Plan<f32>,
    scouts: &[f32],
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
    let mut unit = peak.abs() / (levels.depth() * plan.widest);
    if !scouts.is_empty() {
        for groups in &parts {
            unit = unit.max(search::scale(groups, levels, &Halves, scouts).abs().reduce_max() / (most - 1.0));
        }
    }
    let storable = Multiples::new(simd, if peak < 0.0 { -unit } else { unit }, [-most, most - 1.0]);
    let (mut factors, mut inverses) = ([zero; PARTS], [[0.0; LANES]; PARTS]);
    for (part, groups) in parts.iter().enumerate() {
        let scales = search::scale(groups, levels, &storable, plan.trials);
        (factors[part], inverses[part]) = (storable.factor(scales), *reciprocal(scales));
    }
    (Shared::new(storable.unit, factors), tile.codes(simd, inverses.as_flattened(), None, levels))
}
