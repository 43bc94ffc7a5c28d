//! Lays out a block one field at a time, as the format describes it.

use half::f16;

use crate::TensorType::{self, *};

/// What a block holds. The second of each pair is for the offset.
#[derive(Default)]
pub(super) struct Fitted {
    pub(super) halves: [f16; 2],
    pub(super) factors: [Vec<i32>; 2],
    /// Signed where the levels are.
    pub(super) codes: Vec<i32>,
}

pub(super) fn bytes(tensor_type: TensorType, Fitted { halves, factors, codes }: &Fitted) -> Vec<u8> {
    let mut out = vec![0; tensor_type.block_bytes()];
    // Puts `len` bits of each number, from bit `from` on, so that those which lie `span` apart share a byte.
    let mut put = |at: usize, numbers: &[i32], from: usize, len: usize, span: usize| {
        for (i, number) in numbers.iter().enumerate() {
            let bits = (number >> from & ((1 << len) - 1)) as u8;
            out[at + i / (span * 8 / len) * span + i % span] |= bits << (i / span % (8 / len) * len);
        }
    };
    let plus = |numbers: &[i32], term: i32| numbers.iter().map(|number| number + term).collect::<Vec<_>>();
    let (halves_at, count, bias) = match tensor_type {
        Q4_0 => (0, 1, 8),
        Q5_0 => (0, 1, 16),
        Q4_1 | Q5_1 | Q4_K | Q5_K => (0, 2, 0),
        Q2_K => (80, 2, 0),
        Q3_K => (108, 1, 4),
        Q6_K => (208, 1, 32),
        MXFP4 => (0, 0, 0),
        _ => (0, 1, 0),
    };
    for (index, half) in halves[..count].iter().enumerate() {
        put(halves_at + 2 * index, &half.to_le_bytes().map(i32::from), 0, 8, 1);
    }
    let (codes, [scales, minima], end) = (&plus(codes, bias), factors, tensor_type.block_bytes());
    match tensor_type {
        Q8_0 => put(2, codes, 0, 8, 1),
        Q4_0 | Q4_1 | IQ4_NL => put(end - 16, codes, 0, 4, 16),
        Q5_0 | Q5_1 => {
            put(end - 20, codes, 4, 1, 1);
            put(end - 16, codes, 0, 4, 16);
        }
        Q2_K => {
            put(0, &factors.concat(), 0, 4, 16);
            put(16, codes, 0, 2, 32);
        }
        Q3_K => {
            put(0, codes, 2, 1, 32);
            put(32, codes, 0, 2, 32);
            put(96, &plus(scales, 32), 0, 4, 8);
            put(104, &plus(scales, 32), 4, 2, 4);
        }
        Q4_K | Q5_K => {
            for (at, factors) in [(4, scales), (8, minima)] {
                put(at, &[0, 1, 2, 3].map(|i| factors[i] | factors[i + 4] >> 4 << 6), 0, 8, 1);
            }
            put(12, &[&scales[4..], &minima[4..]].concat(), 0, 4, 4);
            if tensor_type == Q5_K {
                put(16, codes, 4, 1, 32);
            }
            put(end - 128, codes, 0, 4, 32);
        }
        Q6_K => {
            put(0, codes, 0, 4, 64);
            put(128, codes, 4, 2, 32);
            put(192, scales, 0, 8, 1);
        }
        IQ4_XS => {
            put(2, &plus(scales, 32), 4, 2, 1);
            put(4, &plus(scales, 32), 0, 4, 1);
            put(8, codes, 0, 4, 16);
        }
        MXFP4 => {
            put(0, scales, 0, 8, 1);
            put(1, codes, 0, 4, 16);
        }
        _ => unreachable!("{tensor_type} has no encoder"),
    }
    out
}
