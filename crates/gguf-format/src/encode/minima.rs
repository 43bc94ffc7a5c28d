//! Blocks whose groups each have a factor of a shared scale, and one of a shared minimum, which is subtracted.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::fit::Shared;
use super::groups::Groups;
use super::lanes::{LANES, reciprocal, sum, to_half};
use super::levels::Even;
use super::plans::{self, Either, Plan};
use super::search::{self, Line};
use super::storable::{Halves, Multiples};
use super::tile::{Codes, Tile};

/// The factors go from 0 to `most`, and the levels from 0 to `top`.
///
/// The units first follow from the block's extremes. If one group would then decide the error, as it has an outlier
/// or a column of vast importance, units that store just what that group wants are tried too.
#[inline(always)]
pub(super) fn fit<S: Simd, const LEN: usize, const PARTS: usize>(
    simd: S,
    tile: &Tile<'_>,
    top: f32,
    most: f32,
    plans: &Either<Plan<[f32; 2]>>,
) -> ([Shared<PARTS>; 2], Codes<S>) {
    let zero = f32x8::splat(simd, 0.0);
    let mut parts = [Groups::<S, LEN>::empty(simd); PARTS];
    let (mut low, mut range, mut importance) = (zero, zero, zero);
    for (part, groups) in parts.iter_mut().enumerate() {
        groups.load(simd, tile, part);
        groups.low = groups.low.min(zero);
        (low, range) = (low.min(groups.low), range.max(groups.high - groups.low));
        importance = importance.max(groups.importance);
    }
    let block = Block { parts: &parts, norm: reciprocal(zero + importance.reduce_max()), top, most };
    let plan = plans.of(tile.is_weighted());
    let units = block.units(range.reduce_max() / (top * plan.widest), -low.reduce_min().abs() / most);
    let mut best = block.attempt(&units, plan.trials);
    if let Some((part, lane)) = block.deciding_group(&best.lines) {
        let trials = plans.of(true).trials;
        let wanted = search::scale_and_offset(&parts[part], top, &[Halves, Halves], trials);
        let units = block.units(units[0].through(wanted.scale)[lane], units[1].through(wanted.offset)[lane]);
        let other = block.attempt(&units, trials);
        if sum(other.errors)[0] < sum(best.errors)[0] {
            best = other;
        }
    }

    let Attempt { units: [scale_unit, offset_unit], factors: [scales, minima], lines, .. } = best;
    let [mut inverses, mut offsets] = [[[0.0; LANES]; PARTS]; 2];
    for (part, line) in lines.iter().enumerate() {
        (inverses[part], offsets[part]) = (*reciprocal(line.scale), *(minima[part] * offset_unit));
    }
    let codes = tile.codes(simd, inverses.as_flattened(), Some(offsets.as_flattened()), Even([0.0, top]));
    ([Shared::new(scale_unit, scales), Shared::new(-offset_unit, minima)], codes)
}

struct Block<'b, S: Simd, const LEN: usize, const PARTS: usize> {
    parts: &'b [Groups<S, LEN>; PARTS],
    /// One over the largest importance.
    norm: f32x8<S>,
    top: f32,
    most: f32,
}

/// Each pair is for the scales and for the offsets.
struct Attempt<S: Simd, const PARTS: usize> {
    units: [f32x8<S>; 2],
    factors: [[f32x8<S>; PARTS]; 2],
    lines: [Line<S>; PARTS],
    /// Their sum is the block's error, less what is the same in every attempt.
    errors: f32x8<S>,
}

impl<S: Simd, const LEN: usize, const PARTS: usize> Block<'_, S, LEN, PARTS> {
    #[inline(always)]
    fn units(&self, scale: f32, offset: f32) -> [Multiples<S>; 2] {
        let (simd, factors) = (self.norm.simd, [0.0, self.most]);
        [Multiples::new(simd, scale, factors), Multiples::new(simd, offset, factors)]
    }

    /// What the mean squared error of each group counts in the block.
    #[inline(always)]
    fn weight(&self, part: usize, line: &Line<S>) -> f32x8<S> {
        self.parts[part].importance * self.norm * line.total
    }

    /// Searches, and then moves the unit of the offsets to where it leaves the least bias. That takes from a column
    /// which outweighs all the others the error that an integer factor leaves.
    #[inline(always)]
    fn attempt(&self, units: &[Multiples<S>; 2], trials: &[[f32; 2]]) -> Attempt<S, PARTS> {
        let zero = f32x8::splat(self.norm.simd, 0.0);
        let (mut lines, mut factors) = ([Line::all(zero); PARTS], [[zero; PARTS]; 2]);
        let (mut errors, mut products, mut squares) = (zero, zero, zero);
        for (part, groups) in self.parts.iter().enumerate() {
            let line = search::scale_and_offset(groups, self.top, units, trials);
            let (weight, minimum) = (self.weight(part, &line), units[1].factor(line.offset));
            errors += weight * line.error;
            products += weight * minimum * line.bias;
            squares += weight * minimum * minimum;
            (lines[part], factors[0][part], factors[1][part]) = (line, units[0].factor(line.scale), minimum);
        }
        // Groups without importance do not hold it back, so it may move the largest offset by two factors at most.
        let (unit, leeway) = (units[1].unit, units[1].unit.abs() * (2.0 / self.most));
        let excess = (sum(products) * reciprocal(sum(squares))).max(-leeway).min(leeway);
        let unbiased = to_half(unit - excess + 0.0).0;
        let change = unbiased - unit;
        errors += change * (change * squares + (products + products));
        Attempt { units: [units[0].unit, unbiased], factors, lines, errors }
    }

    /// The part and the lane of a group that has far more at stake than the others.
    #[inline(always)]
    fn deciding_group(&self, lines: &[Line<S>; PARTS]) -> Option<(usize, usize)> {
        let zero = f32x8::splat(self.norm.simd, 0.0);
        let (mut stakes, mut all, mut largest) = ([[0.0; LANES]; PARTS], zero, zero);
        for (part, groups) in self.parts.iter().enumerate() {
            let range = groups.high - groups.low;
            let stake = self.weight(part, &lines[part]) * range * range;
            (stakes[part], all, largest) = (*stake, all + stake, largest.max(stake));
        }
        let largest = largest.reduce_max();
        if largest * (PARTS * LANES) as f32 <= plans::DECIDING * sum(all)[0] {
            return None;
        }
        let group = stakes.as_flattened().iter().position(|&stake| stake == largest)?;
        Some((group / LANES, group % LANES))
    }
}
