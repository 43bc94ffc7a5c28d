//! Holds every vector path to a twin that works out one value at a time, as the format describes it.

use fearless_simd::Level;
use half::f16;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Decoder;
use super::tables::*;
use crate::ByteOrder;
use crate::TensorType::{self, *};

/// The value at `i` in a little-endian block.
fn plain_value(tensor_type: TensorType, block: &[u8], i: usize) -> f32 {
    // The number in `len` bits, from this bit of the bytes that start at `at`.
    let bits = |at: usize, bit: usize, len: usize| -> usize {
        (0..len).map(|k| usize::from(block[at + (bit + k) / 8] >> ((bit + k) % 8) & 1) << k).sum()
    };
    let float = |at: usize, bit: usize, len: usize| bits(at, bit, len) as f32;
    let half = |at: usize| f16::from_bits(bits(at, 0, 16) as u16).to_f32();
    let signed = |at: usize| f32::from(block[at] as i8);
    // Values that lie `span` apart share a byte.
    let shared = |at: usize, span: usize, len: usize| {
        let per_byte = 8 / len;
        bits(at + i / (span * per_byte) * span + i % span, i / span % per_byte * len, len)
    };
    let sign = |is_negative: usize| if is_negative == 1 { -1.0 } else { 1.0 };
    let parity_sign =
        |seven: usize| sign(if i % 8 < 7 { seven >> (i % 8) & 1 } else { seven.count_ones() as usize % 2 });
    let grid8 = |grid: &[[u8; 8]], row: usize| f32::from(grid[row][i % 8] as i8);
    let grid4 = |grid: &[[u8; 4]], row: usize| f32::from(grid[row][i % 4]);
    let k_value = |code: usize| {
        let factor = |at: usize, bit: usize| match i / 32 {
            run @ 0..4 => float(at + run, 0, 6),
            run => float(8 + run, bit, 4) + 16.0 * float(at + run - 4, 6, 2),
        };
        half(0) * factor(4, 0) * code as f32 - half(2) * factor(8, 4)
    };
    let (run, group) = (i / 32, i / 16);
    match tensor_type {
        Q1_0 => half(0) * sign(1 - bits(2, i, 1)),
        Q2_0 => half(0) * (float(2, 2 * i, 2) - 1.0),
        Q4_0 => half(0) * (shared(2, 16, 4) as f32 - 8.0),
        Q4_1 => half(0) * shared(4, 16, 4) as f32 + half(2),
        Q5_0 => half(0) * (shared(6, 16, 4) as f32 + 16.0 * float(2, i, 1) - 16.0),
        Q5_1 => half(0) * (shared(8, 16, 4) as f32 + 16.0 * float(4, i, 1)) + half(2),
        Q8_0 => half(0) * signed(2 + i),
        Q8_1 => half(0) * signed(4 + i),
        Q2_K => half(80) * float(group, 0, 4) * shared(16, 32, 2) as f32 - half(82) * float(group, 4, 4),
        Q3_K => {
            let factor =
                float(96 + group % 8, group / 8 * 4, 4) + 16.0 * float(104 + group % 4, group / 4 * 2, 2);
            half(108) * (factor - 32.0) * ((shared(32, 32, 2) + 4 * shared(0, 32, 1)) as f32 - 4.0)
        }
        Q4_K => k_value(shared(16, 32, 4)),
        Q5_K => k_value(shared(48, 32, 4) + 16 * shared(16, 32, 1)),
        Q6_K => {
            half(208) * signed(192 + group) * ((shared(0, 64, 4) + 16 * shared(128, 32, 2)) as f32 - 32.0)
        }
        Q8_K => f32::from_bits(bits(0, 0, 32) as u32) * signed(4 + i),
        IQ1_S => {
            let word = 34 + 2 * run;
            let row = bits(2 + i / 8, 0, 8) + 256 * bits(word, i / 8 % 4 * 3, 3);
            let level = grid8(&IQ1_GRID, row) / 8.0 + 0.125 * sign(bits(word, 15, 1));
            half(0) * (2.0 * float(word, 12, 3) + 1.0) * level
        }
        IQ1_M => {
            let scale = f16::from_bits((0..4).map(|k| (bits(48 + 2 * k, 12, 4) as u16) << (4 * k)).sum());
            let row = bits(i / 8, 0, 8) + 256 * bits(32, i / 8 * 4, 3);
            let level = grid8(&IQ1_GRID, row) / 8.0 + 0.125 * sign(bits(32, i / 8 * 4 + 3, 1));
            scale.to_f32() * (2.0 * float(48 + i / 64 * 2, group % 4 * 3, 3) + 1.0) * level
        }
        IQ2_XXS => {
            let (word, row) = (6 + 8 * run, bits(2 + 8 * run + i / 8 % 4, 0, 8));
            let scale = half(0) * (0.5 + float(word, 28, 4)) * 0.25;
            scale * grid8(&IQ2_XXS_GRID, row) * parity_sign(bits(word, i / 8 % 4 * 7, 7))
        }
        IQ2_XS => {
            let (word, scale) = (2 + i / 8 * 2, half(0) * (0.5 + float(66, 4 * group, 4)) * 0.25);
            scale * grid8(&IQ2_XS_GRID, bits(word, 0, 9)) * parity_sign(bits(word, 9, 7))
        }
        IQ2_S => {
            let row = bits(2 + i / 8, 0, 8) + 256 * bits(66, i / 8 * 2, 2);
            half(0) * (0.5 + float(74, 4 * group, 4)) * 0.25 * grid8(&IQ2_S_GRID, row) * sign(bits(34, i, 1))
        }
        IQ3_XXS => {
            let (word, row) = (66 + 4 * run, bits(2 + i / 4, 0, 8));
            let scale = half(0) * (0.5 + float(word, 28, 4)) * 0.5;
            scale * grid4(&IQ3_XXS_GRID, row) * parity_sign(bits(word, i / 8 % 4 * 7, 7))
        }
        IQ3_S => {
            let row = bits(2 + i / 4, 0, 8) + 256 * bits(66, i / 4, 1);
            half(0) * (1.0 + 2.0 * float(106, 4 * run, 4)) * grid4(&IQ3_S_GRID, row) * sign(bits(74, i, 1))
        }
        IQ4_NL => half(0) * f32::from(IQ4_LEVELS[shared(2, 16, 4)]),
        IQ4_XS => {
            let factor = float(4, 4 * run, 4) + 16.0 * float(2, 2 * run, 2) - 32.0;
            half(0) * factor * f32::from(IQ4_LEVELS[shared(8, 16, 4)])
        }
        TQ1_0 => {
            let (byte, digit) = match i {
                0..160 => (i % 32, i / 32),
                160..240 => (32 + i % 16, (i - 160) / 16),
                _ => (48 + i % 4, (i - 240) / 4),
            };
            half(52) * ((bits(byte, 0, 8) * 3_usize.pow(digit as u32) % 256 * 3 / 256) as f32 - 1.0)
        }
        TQ2_0 => half(64) * (shared(0, 32, 2) as f32 - 1.0),
        MXFP4 => {
            2_f64.powi(i32::from(block[0]) - 128) as f32 * f32::from(DOUBLED_FP4_LEVELS[shared(1, 16, 4)])
        }
        NVFP4 => {
            let scale = match bits(group, 3, 4) {
                _ if block[group] == 0x7f => 0.0,
                0 => float(group, 0, 3) / 512.0,
                exponent => (1.0 + float(group, 0, 3) / 8.0) * 2_f32.powi(exponent as i32 - 7),
            };
            scale * 0.5 * f32::from(DOUBLED_FP4_LEVELS[shared(4, 8, 4)])
        }
        F32 | F16 | BF16 | F64 | F8_E4M3 | I8 | I16 | I32 | I64 => {
            unreachable!("{tensor_type} has no blocks")
        }
    }
}

/// The instruction sets that this machine has.
fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let lesser = [best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)];
    #[cfg(not(target_arch = "x86_64"))]
    let lesser = [None];
    [Level::baseline(), best].into_iter().chain(lesser.into_iter().flatten()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_instruction_set_gives_the_bits_of_the_plain_twin(
        bytes in prop::collection::vec(any::<u8>(), 600),
        misalignment in 0..4_usize,
    ) {
        for &tensor_type in TensorType::ALL.iter().filter(|tensor_type| tensor_type.is_quantized()) {
            let blocks = bytes.chunks_exact(tensor_type.block_bytes());
            let values = |block| (0..tensor_type.block_values()).map(move |i| plain_value(tensor_type, block, i));
            let expected: Vec<f32> = blocks.clone().flat_map(values).collect();
            for level in levels() {
                let decoder = Decoder { level, ..Decoder::new(tensor_type, ByteOrder::Little).unwrap() };
                let mut out = vec![0xaa; misalignment + 4 * expected.len()];
                let whole = &bytes[..blocks.len() * tensor_type.block_bytes()];
                decoder.decode_to_bytes(whole, &mut out[misalignment..]).unwrap();
                for (i, (got, want)) in out[misalignment..].as_chunks().0.iter().zip(&expected).enumerate() {
                    let got = f32::from_ne_bytes(*got);
                    let is_same = got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan();
                    prop_assert!(is_same, "{tensor_type} with {level:?}: value {i} is {got:?}, not {want:?}");
                }
            }
        }
    }
}
