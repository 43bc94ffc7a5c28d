//! Codes that are stored as `[inputs, outputs]`, as are their scales, and whose values are wanted transposed.
//!
//! For GPTQ, a vector holds one input of eight outputs. Its scales then lie side by side, whichever group the input
//! is in, and only the finished values are transposed. For AWQ, only the words are.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, f64x4, i32x8, u8x32, u32x8};

use super::Packing;

/// The side of a square of values. Rows and columns come in whole squares.
pub(crate) const SIDE: usize = 8;

/// Inputs that are finished in the cache before their rows are copied out, one after the other.
const TILE: usize = 256;

/// Which neighbours share a word of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Inputs of one output, with 2, 4 or 8 bits in rising order.
    Inputs,
    /// Eight outputs of one input.
    Outputs,
}

#[derive(Clone, Copy)]
pub(crate) struct Columns<'c> {
    pub(crate) packing: Packing,
    pub(crate) sharing: Sharing,
    pub(crate) words: &'c [u8],
    pub(crate) outputs: usize,
    /// For each input, its row of `scales` and of `zeros`.
    pub(crate) groups: &'c [u32],
    pub(crate) scales: &'c [f32],
    pub(crate) zeros: &'c [f32],
}

type Square<S> = [f32x8<S>; SIDE];

impl Columns<'_> {
    /// Fills `out` with `(code - zero) * scale` of the `wanted` outputs and inputs, a row for each output.
    pub(crate) fn scale(self, wanted: [Range<usize>; 2], out: &mut [u8]) {
        dispatch!(Level::new(), simd => self.scale_with(simd, wanted, out));
    }

    #[inline(always)]
    pub(super) fn scale_with<S: Simd>(self, simd: S, wanted: [Range<usize>; 2], out: &mut [u8]) {
        match (self.sharing, self.packing.bits) {
            (Sharing::Outputs, _) => self.runs(wanted, out),
            (Sharing::Inputs, 2) => self.squares::<S, 16>(simd, wanted, out),
            (Sharing::Inputs, 4) => self.squares::<S, 8>(simd, wanted, out),
            (Sharing::Inputs, _) => self.squares::<S, 4>(simd, wanted, out),
        }
    }

    /// A column of words holds eight whole rows, so only the words are transposed. That is fast where neighbours
    /// share a group.
    #[inline(always)]
    fn runs(self, [rows, columns]: [Range<usize>; 2], out: &mut [u8]) {
        let runs = self.groups[columns.clone()].chunk_by(|a, b| a == b);
        let runs: Vec<_> = runs.map(|run| (run.len(), run[0] as usize * self.outputs)).collect();
        let (words, mut column) = (self.words.as_chunks::<4>().0, vec![0; columns.len()]);
        for (output, out) in rows.clone().zip(out.as_chunks_mut::<4>().0.chunks_exact_mut(columns.len())) {
            if output == rows.start || output.is_multiple_of(SIDE) {
                let stored = words.chunks_exact(self.outputs / SIDE).skip(columns.start);
                for (word, stored) in column.iter_mut().zip(stored) {
                    *word = i32::from_le_bytes(stored[output / SIDE]);
                }
            }
            let (shift, mut start) = (self.packing.first_bit(output % SIDE), 0);
            for &(len, first) in &runs {
                let (scale, zero) = (self.scales[first + output], self.zeros[first + output]);
                for (out, word) in out[start..][..len].iter_mut().zip(&column[start..][..len]) {
                    *out = ((((word >> shift) & 15) as f32 - zero) * scale).to_le_bytes();
                }
                start += len;
            }
        }
    }

    /// `PER_WORD` inputs share a word.
    #[inline(always)]
    fn squares<S: Simd, const PER_WORD: usize>(
        self,
        simd: S,
        [rows, columns]: [Range<usize>; 2],
        out: &mut [u8],
    ) {
        let out = out.as_chunks_mut::<4>().0;
        let mut parameters = vec![[[0.0; SIDE]; 2]; self.scales.len() / self.outputs];
        let (mut words, mut tile) = (vec![[0; 32]; self.groups.len() / PER_WORD], [[[0u8; 4]; TILE]; SIDE]);
        for output in (rows.start / SIDE * SIDE..rows.end).step_by(SIDE) {
            self.gather(output, &mut words, &mut parameters);
            for (first, groups) in (0..).step_by(TILE).zip(self.groups.chunks(TILE)) {
                for (step, groups) in (0..TILE / SIDE).zip(groups.as_chunks::<SIDE>().0) {
                    let square = square::<S, PER_WORD>(
                        simd,
                        &words,
                        (first / SIDE + step) * SIDE,
                        groups,
                        &parameters,
                    );
                    for row in 0..SIDE {
                        square[row]
                            .to_bytes()
                            .store_slice(tile[row][step * SIDE..][..SIDE].as_flattened_mut());
                    }
                }
                let wanted = first.max(columns.start)..(first + TILE).min(columns.end);
                for row in
                    (output.max(rows.start)..rows.end.min(output + SIDE)).filter(|_| !wanted.is_empty())
                {
                    let at = (row - rows.start) * columns.len() + wanted.start - columns.start;
                    out[at..][..wanted.len()]
                        .copy_from_slice(&tile[row - output][wanted.start - first..][..wanted.len()]);
                }
            }
        }
    }

    /// Brings together all that the outputs from `output` on need.
    #[inline(always)]
    fn gather(self, output: usize, words: &mut [[u8; 32]], parameters: &mut [[[f32; SIDE]; 2]]) {
        for (group, pair) in parameters.iter_mut().enumerate() {
            let at = group * self.outputs + output;
            pair[0].copy_from_slice(&self.scales[at..][..SIDE]);
            pair[1].copy_from_slice(&self.zeros[at..][..SIDE]);
        }
        for (words, stored) in words.iter_mut().zip(self.words.chunks_exact(4 * self.outputs)) {
            words.copy_from_slice(&stored[4 * output..][..4 * SIDE]);
        }
    }
}

/// The values from `input` on, a vector for each output.
#[inline(always)]
fn square<S: Simd, const PER_WORD: usize>(
    simd: S,
    words: &[[u8; 32]],
    input: usize,
    groups: &[u32; SIDE],
    parameters: &[[[f32; SIDE]; 2]],
) -> Square<S> {
    let (bits, mut square) = (32 / PER_WORD, [f32x8::splat(simd, 0.0); SIDE]);
    for lane in 0..SIDE {
        let word: u32x8<S> = u8x32::from_slice(simd, &words[(input + lane) / PER_WORD]).bitcast();
        let codes = (word >> ((input + lane) % PER_WORD * bits) as u32) & ((1 << bits) - 1);
        let [scale, zero] = parameters[groups[lane] as usize];
        let numbers: f32x8<S> = codes.bitcast::<i32x8<S>>().to_float();
        square[lane] = (numbers - f32x8::simd_from(simd, zero)) * f32x8::simd_from(simd, scale);
    }
    transposed(square)
}

/// Each round exchanges one bit of the row with one of the column. Plain shuffles of arrays compile to the
/// instructions that stay within 128 bits, which `interleave` does not.
#[inline(always)]
fn transposed<S: Simd>(rows: Square<S>) -> Square<S> {
    let (simd, mut singles, mut pairs, mut halves) = (rows[0].token(), rows, rows, rows);
    for row in [0, 2, 4, 6] {
        let (a, b) = (*rows[row], *rows[row + 1]);
        singles[row] = f32x8::simd_from(simd, [a[0], b[0], a[1], b[1], a[4], b[4], a[5], b[5]]);
        singles[row + 1] = f32x8::simd_from(simd, [a[2], b[2], a[3], b[3], a[6], b[6], a[7], b[7]]);
    }
    for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
        let (a, b) = (*singles[from].bitcast::<f64x4<S>>(), *singles[from + 2].bitcast::<f64x4<S>>());
        pairs[to] = f64x4::simd_from(simd, [a[0], b[0], a[2], b[2]]).bitcast();
        pairs[to + 1] = f64x4::simd_from(simd, [a[1], b[1], a[3], b[3]]).bitcast();
    }
    for row in 0..4 {
        let (a, b) = (simd.split_f32x8(pairs[row]), simd.split_f32x8(pairs[row + 4]));
        (halves[row], halves[row + 4]) = (simd.combine_f32x4(a.0, b.0), simd.combine_f32x4(a.1, b.1));
    }
    halves
}
