//! Codes that are stored as `[inputs, outputs]`, as are their scales, and whose values are wanted transposed.
//!
//! A vector holds one input of eight outputs. Its scales then lie side by side, whichever group the input is in,
//! and only the finished values are transposed.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, f64x4, i32x8, u8x32, u32x8};

use super::Packing;

/// The side of a square of values. Rows and columns come in whole squares.
pub(crate) const SIDE: usize = 8;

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
            (Sharing::Outputs, _) => self.squares::<S, 0>(simd, wanted, out),
            (Sharing::Inputs, 2) => self.squares::<S, 16>(simd, wanted, out),
            (Sharing::Inputs, 4) => self.squares::<S, 8>(simd, wanted, out),
            (Sharing::Inputs, _) => self.squares::<S, 4>(simd, wanted, out),
        }
    }

    /// `PER_WORD` counts the inputs that share a word, and is 0 if outputs do.
    #[inline(always)]
    fn squares<S: Simd, const PER_WORD: usize>(
        self,
        simd: S,
        [rows, columns]: [Range<usize>; 2],
        out: &mut [u8],
    ) {
        let out = out.as_chunks_mut::<4>().0;
        let shifts = u32x8::from_fn(simd, |output| self.packing.first_bit(output) as u32);
        // Each pass over the inputs reads these alone, so they are brought together.
        let mut parameters = vec![[[0.0; SIDE]; 2]; self.scales.len() / self.outputs];
        for output in (rows.start / SIDE * SIDE..rows.end).step_by(SIDE) {
            for (group, pair) in parameters.iter_mut().enumerate() {
                let at = group * self.outputs + output;
                pair[0].copy_from_slice(&self.scales[at..][..SIDE]);
                pair[1].copy_from_slice(&self.zeros[at..][..SIDE]);
            }
            let has_all_rows = rows.start <= output && output + SIDE <= rows.end;
            for (step, groups) in self.groups.as_chunks::<SIDE>().0.iter().enumerate() {
                let (input, mut square) = (step * SIDE, [f32x8::splat(simd, 0.0); SIDE]);
                for lane in 0..SIDE {
                    let codes = self.codes::<S, PER_WORD>(simd, shifts, input + lane, output);
                    let [scale, zero] = parameters[groups[lane] as usize];
                    let numbers: f32x8<S> = codes.bitcast::<i32x8<S>>().to_float();
                    square[lane] = (numbers - f32x8::simd_from(simd, zero)) * f32x8::simd_from(simd, scale);
                }
                let square = transposed(square);
                if has_all_rows && columns.start <= input && input + SIDE <= columns.end {
                    let corner = (output - rows.start) * columns.len() + input - columns.start;
                    for (row, values) in square.into_iter().enumerate() {
                        let out = &mut out[corner + row * columns.len()..][..SIDE];
                        values.to_bytes().store_slice(out.as_flattened_mut());
                    }
                } else {
                    let mut values = [[0.0; SIDE]; SIDE];
                    (0..SIDE).for_each(|row| values[row] = *square[row]);
                    store_edge(&values, [output, input], [&rows, &columns], out);
                }
            }
        }
    }

    /// The codes of `input` in the outputs from `output` on.
    #[inline(always)]
    fn codes<S: Simd, const PER_WORD: usize>(
        self,
        simd: S,
        shifts: u32x8<S>,
        input: usize,
        output: usize,
    ) -> u32x8<S> {
        let words = self.words.as_chunks::<4>().0;
        if PER_WORD == 0 {
            let word = words[input * (self.outputs / SIDE) + output / SIDE];
            return (u32x8::splat(simd, u32::from_le_bytes(word)) >> shifts) & 15;
        }
        let (bits, words) = (32 / PER_WORD, &words[input / PER_WORD * self.outputs + output..][..SIDE]);
        let words: u32x8<S> = u8x32::from_slice(simd, words.as_flattened()).bitcast();
        (words >> (input % PER_WORD * bits) as u32) & ((1 << bits) - 1)
    }
}

/// Stores what is wanted of a square that starts at `corner`.
#[cold]
fn store_edge(
    square: &[[f32; SIDE]; SIDE],
    corner: [usize; 2],
    wanted: [&Range<usize>; 2],
    out: &mut [[u8; 4]],
) {
    let [rows, columns] = wanted;
    for (row, values) in (corner[0]..).zip(square).filter(|(row, _)| rows.contains(row)) {
        for (column, value) in (corner[1]..).zip(values).filter(|(column, _)| columns.contains(column)) {
            out[(row - rows.start) * columns.len() + column - columns.start] = value.to_le_bytes();
        }
    }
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
