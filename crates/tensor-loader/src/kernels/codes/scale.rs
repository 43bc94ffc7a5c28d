//! Brings each decoded number together with the parameters of its group.

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::Code;
use super::decode::{self, Halves, STEP};
use super::pick::Picker;

/// Numbers decoded at a time. So few that decoding goes on while the stores before it wait for memory.
const STAGE: usize = 256;

/// The scale of a group, and its zero point or bias.
pub(crate) type Group<Float> = [Float; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Formula {
    /// `(number - zero) * scale`
    Zero,
    /// `number * scale + bias`
    Bias,
    /// `number / scale`
    Divisor,
}

/// Which group each element of a row belongs to, counted from the row's first group.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spread<'s> {
    /// Runs of `len` elements, after one of `first`.
    Runs {
        first: usize,
        len: usize,
    },
    Indexed(&'s [u32]),
}

/// Rows of codes, all of one length.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'r> {
    pub(crate) code: &'r Code,
    pub(crate) codes: &'r [u8],
    /// For each row, where its groups start.
    pub(crate) first_groups: &'r [usize],
    pub(crate) spread: Spread<'r>,
}

impl Rows<'_> {
    /// Fills `out` with the `f32` that `formula` makes of each number and its group.
    pub(crate) fn apply(self, groups: &[Group<f32>], formula: Formula, out: &mut [u8]) {
        if dispatch!(Level::new(), simd => self.apply_in_steps(simd, groups, formula, out)) {
            return;
        }
        match formula {
            Formula::Zero => self.scale(groups, |number, [scale, zero]| (number - zero) * scale, out),
            Formula::Bias => self.scale(groups, |number, [scale, bias]| number * scale + bias, out),
            Formula::Divisor => self.scale(groups, |number, [scale, _]| number / scale, out),
        }
    }

    /// The usual case, in which numbers never leave the registers: rows are whole steps, and no group ends
    /// within a vector. Says whether it was that case.
    #[inline(always)]
    pub(super) fn apply_in_steps<S: Simd>(
        self,
        simd: S,
        groups: &[Group<f32>],
        formula: Formula,
        out: &mut [u8],
    ) -> bool {
        const LANES: usize = STEP / 2;
        let Spread::Runs { first, len } = self.spread else { return false };
        let row_len = out.len() / 4 / self.first_groups.len();
        if !row_len.is_multiple_of(STEP) || (first < row_len && (first | len) % LANES != 0) {
            return false;
        }
        // A closure would not be compiled for the instruction set that was picked.
        macro_rules! each_step {
            ($codes:ident => $numbers:expr) => {{
                let rows = self.codes.chunks_exact(row_len * self.code.width());
                for ((codes, out), &start) in
                    rows.zip(out.chunks_exact_mut(4 * row_len)).zip(self.first_groups)
                {
                    let (mut group, mut left) = (start, first);
                    for ($codes, out) in codes.as_chunks().0.iter().zip(out.as_chunks_mut::<{ 4 * STEP }>().0)
                    {
                        let halves: Halves<S> = $numbers;
                        for (half, numbers) in halves.into_iter().enumerate() {
                            let out = &mut out[4 * LANES * half..][..4 * LANES];
                            formula.of_vector(numbers, groups[group]).to_bytes().store_slice(out);
                            left -= LANES;
                            if left == 0 {
                                (group, left) = (group + 1, len);
                            }
                        }
                    }
                }
            }};
        }
        match self.code {
            Code::UInt8 => each_step!(codes => decode::unsigned(simd, codes)),
            Code::Int8 => each_step!(codes => decode::signed(simd, codes)),
            Code::Float8E4M3Fn => each_step!(codes => decode::e4m3(simd, codes)),
            Code::Float32 => each_step!(codes => decode::floats(simd, codes)),
            &Code::Nibble(rows) => each_step!(codes => decode::look_up(simd, &rows, codes)),
            Code::Byte(_) => return false,
        }
        true
    }

    /// As [`apply`](Self::apply), for any formula.
    pub(crate) fn scale<G: Pod>(self, groups: &[G], formula: impl Fn(f32, G) -> f32 + Copy, out: &mut [u8]) {
        dispatch!(Level::new(), simd => self.scale_with(simd, groups, formula, out));
    }

    #[inline(always)]
    pub(super) fn scale_with<S: Simd, G: Pod>(
        self,
        simd: S,
        groups: &[G],
        formula: impl Fn(f32, G) -> f32 + Copy,
        out: &mut [u8],
    ) {
        let (out, width) = (out.as_chunks_mut::<4>().0, self.code.width());
        let row_len = out.len() / self.first_groups.len();
        let (mut numbers, mut picked) = ([0.0; STAGE], [G::zeroed(); STAGE]);
        let mut picker = Picker::new::<G>(if let Spread::Indexed(index) = self.spread { index } else { &[] });
        let rows = self.codes.chunks_exact(row_len * width).zip(out.chunks_exact_mut(row_len));
        for ((codes, out), &first_group) in rows.zip(self.first_groups) {
            let groups = &groups[first_group..];
            picker.start_row(groups);
            let (mut group, mut left) =
                (0, if let Spread::Runs { first, .. } = self.spread { first } else { 0 });
            for (stage, mut out) in out.chunks_mut(STAGE).enumerate() {
                let (start, numbers) = (stage * STAGE, &mut numbers[..out.len()]);
                self.code.decode(simd, &codes[start * width..][..out.len() * width], numbers);
                match self.spread {
                    Spread::Runs { len: 1, .. } => each_its_own(numbers, &groups[start..], formula, out),
                    Spread::Runs { len, .. } => {
                        let mut numbers = &*numbers;
                        while !out.is_empty() {
                            let (run, rest) = numbers.split_at(left.min(numbers.len()));
                            let (run_out, out_rest) = out.split_at_mut(run.len());
                            all_in_one(run, groups[group], formula, run_out);
                            (numbers, out, left) = (rest, out_rest, left - run.len());
                            if left == 0 {
                                (group, left) = (group + 1, len);
                            }
                        }
                    }
                    Spread::Indexed(_) => {
                        picker.pick(simd, groups, start, &mut picked);
                        each_its_own(numbers, &picked, formula, out);
                    }
                }
            }
        }
    }
}

impl Formula {
    #[inline(always)]
    fn of_vector<S: Simd>(self, numbers: f32x16<S>, [scale, offset]: Group<f32>) -> f32x16<S> {
        match self {
            Self::Zero => (numbers - offset) * scale,
            Self::Bias => numbers * scale + offset,
            Self::Divisor => numbers / scale,
        }
    }
}

/// Cutting this into arrays of one vector makes the compiler gather across the arrays, at five times the cost.
#[inline(always)]
fn all_in_one<G: Copy>(numbers: &[f32], group: G, formula: impl Fn(f32, G) -> f32, out: &mut [[u8; 4]]) {
    for (&number, out) in numbers.iter().zip(out) {
        *out = formula(number, group).to_le_bytes();
    }
}

#[inline(always)]
fn each_its_own<G: Copy>(
    numbers: &[f32],
    groups: &[G],
    formula: impl Fn(f32, G) -> f32,
    out: &mut [[u8; 4]],
) {
    for ((&number, &group), out) in numbers.iter().zip(groups).zip(out) {
        *out = formula(number, group).to_le_bytes();
    }
}
