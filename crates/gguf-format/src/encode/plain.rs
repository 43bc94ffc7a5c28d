//! Rounds each value to the nearest level, with scales that just reach the extremes.

use half::f16;

use crate::TensorType::{self, *};

pub(super) fn encode(tensor_type: TensorType, values: &[f32], out: &mut [u8]) {
    let even = |low: i32, count: i32| (low..low + count).map(|level| level as f32).collect::<Vec<_>>();
    let iq4 = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113_i8].map(f32::from);
    let fp4 = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12_i8].map(f32::from);
    let (group, levels, most) = match tensor_type {
        Q8_0 => (32, even(-127, 255), 1.0),
        Q4_0 => (32, even(-8, 16), 1.0),
        Q5_0 => (32, even(-16, 32), 1.0),
        Q4_1 => (32, even(0, 16), 1.0),
        Q5_1 => (32, even(0, 32), 1.0),
        Q2_K => (16, even(0, 4), 15.0),
        Q3_K => (16, even(-4, 8), -32.0),
        Q4_K => (32, even(0, 16), 63.0),
        Q5_K => (32, even(0, 32), 63.0),
        Q6_K => (16, even(-32, 64), -128.0),
        IQ4_NL => (32, iq4.into(), 1.0),
        IQ4_XS => (32, iq4.into(), -32.0),
        _ => (32, fp4.into(), 1.0),
    };
    let peak = |values: &[f32]| values.iter().fold(0.0_f32, |a, &b| if b.abs() > a.abs() { b } else { a });
    let fit = |values: &[f32]| {
        let (low, high) = values.iter().fold((0.0_f32, 0.0_f32), |(low, high), &x| (low.min(x), high.max(x)));
        if levels[0] == 0.0 {
            ((high - low) / (levels.len() - 1) as f32, -low)
        } else {
            (peak(values) / levels[0], 0.0)
        }
    };
    let (scales, minima): (Vec<_>, Vec<_>) = values.chunks(group).map(fit).unzip();
    let share = |wanted: &[f32]| {
        let unit = f16::from_f32(peak(wanted) / most);
        let factor = |x: &f32| {
            ((x / unit.to_f32()).round() as i32)
                .clamp(-(most.abs() as i32), most.abs() as i32 - i32::from(most < 0.0))
        };
        (unit, wanted.iter().map(factor).collect::<Vec<_>>())
    };
    let ((d, factors), (dmin, min_factors)) = (share(&scales), share(&minima));
    let exponent = (peak(values).to_bits() >> 23 & 255).saturating_sub(2);
    let code = |i: usize| {
        let (scale, minimum) = match tensor_type {
            MXFP4 => (2.0_f32.powi(exponent as i32 - 128), 0.0),
            _ => (d.to_f32() * factors[i / group] as f32, dmin.to_f32() * min_factors[i / group] as f32),
        };
        let miss = |code: &usize| (levels[*code] * scale - minimum - values[i]).abs();
        (0..levels.len()).min_by(|a, b| miss(a).total_cmp(&miss(b))).unwrap_or(0) as i32
    };
    let codes: Vec<_> = (0..values.len()).map(code).collect();
    out.fill(0);
    // Puts `len` bits of each number, from bit `from` on, so that those which lie `span` apart share a byte.
    let mut put = |at: usize, numbers: &[i32], from: usize, len: usize, span: usize| {
        for (i, number) in numbers.iter().enumerate() {
            let bits = (number >> from & ((1 << len) - 1)) as u8;
            out[at + i / (span * 8 / len) * span + i % span] |= bits << (i / span % (8 / len) * len);
        }
    };
    let half = |half: f16| half.to_le_bytes().map(i32::from);
    let plus = |numbers: &[i32], term: i32| numbers.iter().map(|number| number + term).collect::<Vec<_>>();
    let scale_at = match tensor_type {
        Q2_K => 80,
        Q3_K => 108,
        Q6_K => 208,
        _ => 0,
    };
    if tensor_type != MXFP4 {
        put(scale_at, &half(d), 0, 8, 1);
    }
    match tensor_type {
        Q4_1 | Q5_1 => put(2, &half(-dmin), 0, 8, 1),
        Q2_K | Q4_K | Q5_K => put(scale_at + 2, &half(dmin), 0, 8, 1),
        _ => {}
    }
    match tensor_type {
        Q8_0 => put(2, &plus(&codes, -127), 0, 8, 1),
        Q4_0 | IQ4_NL => put(2, &codes, 0, 4, 16),
        Q4_1 => put(4, &codes, 0, 4, 16),
        Q5_0 | Q5_1 => {
            put(tensor_type.block_bytes() - 20, &codes, 4, 1, 1);
            put(tensor_type.block_bytes() - 16, &codes, 0, 4, 16);
        }
        Q2_K => {
            put(0, &[factors, min_factors].concat(), 0, 4, 16);
            put(16, &codes, 0, 2, 32);
        }
        Q3_K => {
            put(0, &codes, 2, 1, 32);
            put(32, &codes, 0, 2, 32);
            put(96, &plus(&factors, 32), 0, 4, 8);
            put(104, &plus(&factors, 32), 4, 2, 4);
        }
        Q4_K | Q5_K => {
            for (at, factors) in [(4, &factors), (8, &min_factors)] {
                put(at, &[0, 1, 2, 3].map(|i| factors[i] | factors[i + 4] >> 4 << 6), 0, 8, 1);
            }
            put(12, &[&factors[4..], &min_factors[4..]].concat(), 0, 4, 4);
            if tensor_type == Q5_K {
                put(16, &codes, 4, 1, 32);
            }
            put(tensor_type.block_bytes() - 128, &codes, 0, 4, 32);
        }
        Q6_K => {
            put(0, &codes, 0, 4, 64);
            put(128, &codes, 4, 2, 32);
            put(192, &factors, 0, 8, 1);
        }
        IQ4_XS => {
            put(2, &plus(&factors, 32), 4, 2, 1);
            put(4, &plus(&factors, 32), 0, 4, 1);
            put(8, &codes, 0, 4, 16);
        }
        _ => {
            put(0, &[exponent as i32], 0, 8, 1);
            put(1, &codes, 0, 4, 16);
        }
    }
}
