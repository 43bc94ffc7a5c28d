//! From a tile to its scales and codes, for each of the four ways in which blocks keep scales.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

use super::groups::Groups;
use super::lanes::{LANES, reciprocal, sum, to_half};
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
    fn new<S: Simd>(unit: f32x8<S>, wide: [f32x8<S>; PARTS]) -> Self {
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
        Multiples::new(simd, range.reduce_max() / (top * plan.widest), [0.0, most]),
        Multiples::new(simd, -low.reduce_min().abs() / most, [0.0, most]),
    ];
    let mut lines = [Line::all(zero); PARTS];
    for (line, groups) in lines.iter_mut().zip(&parts) {
        *line = search::scale_and_offset(groups, top, &storable, plan.trials);
    }
    let [mut scales, mut minima] = [[zero; PARTS]; 2];
    for (part, line) in lines.iter().enumerate() {
        (scales[part], minima[part]) = (storable[0].factor(line.scale), storable[1].factor(line.offset));
    }
    let (scale_unit, offset_unit) = (storable[0].unit, unbiased(&storable[1], &parts, &lines, most));
    let [mut inverses, mut offsets] = [[[0.0; LANES]; PARTS]; 2];
    for (part, line) in lines.iter().enumerate() {
        (inverses[part], offsets[part]) = (*reciprocal(line.scale), *(minima[part] * offset_unit));
    }
    let codes = tile.codes(simd, inverses.as_flattened(), Some(offsets.as_flattened()), Even([0.0, top]));
    ([Shared::new(scale_unit, scales), Shared::new(-offset_unit, minima)], codes)
}

/// The unit of the offsets that leaves the least bias in the block. Where one column outweighs all the others,
/// this takes from it the error that an integer factor leaves.
#[inline(always)]
fn unbiased<S: Simd, const LEN: usize>(
    offsets: &Multiples<S>,
    parts: &[Groups<S, LEN>],
    lines: &[Line<S>],
    most: f32,
) -> f32x8<S> {
    let (unit, zero) = (offsets.unit, f32x8::splat(offsets.unit.simd, 0.0));
    let (mut importance, mut products, mut squares) = (zero, zero, zero);
    for groups in parts {
        importance = importance.max(groups.importance);
    }
    let norm = reciprocal(zero + importance.reduce_max());
    for (groups, line) in parts.iter().zip(lines) {
        let factor = offsets.factor(line.offset);
        let weighted = groups.importance * norm * line.total * factor;
        products += weighted * line.bias;
        squares += weighted * factor;
    }
    // Groups without importance do not hold it back, so it may move the largest offset by two factors at most.
    let leeway = unit.abs() * (2.0 / most);
    let change = (sum(products) * reciprocal(sum(squares))).max(-leeway).min(leeway);
    to_half(unit - change + 0.0).0
}
