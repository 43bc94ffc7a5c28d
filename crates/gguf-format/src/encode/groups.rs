//! Eight groups of values that each share a scale, turned so that each lies in one lane.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8};

use super::lanes::{LANES, reciprocal, transposed};
use super::tile::{RUN, Tile};

/// The importance of a column that has none, beside the most important of its group. Columns that carry a
/// model's massive activations really are a million times as important as their neighbours.
pub(super) const LEAST_IMPORTANCE: f32 = 1.0 / 16_777_216.0;

#[derive(Clone, Copy)]
pub(super) struct Groups<S: Simd, const LEN: usize> {
    pub(super) values: [f32x8<S>; LEN],
    /// What the squared error of each value is multiplied by.
    pub(super) weights: [f32x8<S>; LEN],
    /// The importance for which a weight of 1 stands.
    pub(super) importance: f32x8<S>,
    pub(super) low: f32x8<S>,
    pub(super) high: f32x8<S>,
}

impl<S: Simd, const LEN: usize> Groups<S, LEN> {
    #[inline(always)]
    pub(super) fn empty(simd: S) -> Self {
        let zero = f32x8::splat(simd, 0.0);
        Self { values: [zero; LEN], weights: [zero; LEN], importance: zero + 1.0, low: zero, high: zero }
    }

    /// Takes the first eight groups of `tile`, or for `part` 1 the next.
    pub(super) fn load(&mut self, simd: S, tile: &Tile<'_>, part: usize) {
        simd.vectorize(
            #[inline(always)]
            || {
                turn(simd, &tile.runs.each_ref(), part, &mut self.values);
                (self.low, self.high) = extremes(&self.values);
                let Some(importance) = &tile.importance else {
                    // Large weights tend to matter more, so an error in the peak counts double. More than that
                    // took SmolLM2's predictions further from the original's.
                    let slope = reciprocal(self.peak().abs());
                    for (weight, value) in self.weights.iter_mut().zip(&self.values) {
                        *weight = value.abs() * slope + 1.0;
                    }
                    return;
                };
                turn(simd, importance, part, &mut self.weights);
                self.importance = extremes(&self.weights).1;
                let norm = reciprocal(self.importance);
                for weight in &mut self.weights {
                    *weight = *weight * norm + LEAST_IMPORTANCE;
                }
            },
        );
    }

    /// The value of the largest magnitude.
    #[inline(always)]
    pub(super) fn peak(&self) -> f32x8<S> {
        self.high.simd_ge(-self.low).select(self.high, self.low)
    }
}

#[inline(always)]
fn extremes<S: Simd>(values: &[f32x8<S>]) -> (f32x8<S>, f32x8<S>) {
    let [mut lows, mut highs] = [[values[0]; 2]; 2];
    for &[a, b] in values.as_chunks().0 {
        (lows, highs) = ([lows[0].min(a), lows[1].min(b)], [highs[0].max(a), highs[1].max(b)]);
    }
    // Processors differ in which of two zeros is the lower. Adding zero drops the sign.
    (lows[0].min(lows[1]) + 0.0, highs[0].max(highs[1]) + 0.0)
}

#[inline(always)]
fn turn<S: Simd, const LEN: usize>(
    simd: S,
    runs: &[&[f32; RUN]; LANES],
    part: usize,
    out: &mut [f32x8<S>; LEN],
) {
    let runs = &runs[part * LANES * LEN / RUN..][..LANES * LEN / RUN];
    for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let mut rows = [f32x4::splat(simd, 0.0); LANES];
        for (lane, row) in rows.iter_mut().enumerate() {
            *row = f32x4::from_slice(simd, &runs[lane * LEN / RUN][lane * LEN % RUN + 4 * index..][..4]);
        }
        *out = transposed(rows);
    }
}
