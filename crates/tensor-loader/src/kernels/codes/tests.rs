//! Each loop against a plain twin, on every instruction set that this processor has.

use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let others = [best.as_avx2().map(Level::Avx2), best.as_sse4_2().map(Level::Sse4_2)];
    #[cfg(not(target_arch = "x86_64"))]
    let others = [None];
    others.into_iter().flatten().chain([best, Level::baseline()]).collect()
}

fn packings() -> impl Strategy<Value = Packing> {
    let orders = prop::sample::select(&[Order::Rising, Order::PairsSwapped, Order::EvenThenOdd]);
    (1..=8usize, orders).prop_map(|(bits, order)| Packing { bits, order })
}

/// Reads a bit at a time.
fn plain_item(Packing { bits, order }: Packing, stream: &[u8], item: usize) -> u8 {
    let fields = match order {
        Order::Rising => [0, 1, 2, 3, 4, 5, 6, 7],
        Order::PairsSwapped => [1, 0, 3, 2, 5, 4, 7, 6],
        Order::EvenThenOdd => [0, 4, 1, 5, 2, 6, 3, 7],
    };
    let start = (item / 8 * 8 + fields[item % 8]) * bits;
    (0..bits).map(|bit| (stream[(start + bit) / 8] >> ((start + bit) % 8) & 1) << bit).sum()
}

fn plain_e4m3(code: u8) -> f32 {
    let (exponent, mantissa) = (i32::from(code >> 3 & 15), f32::from(code & 7) / 8.0);
    let magnitude = match (exponent, code & 7) {
        (15, 7) => f32::NAN,
        (0, _) => mantissa / 64.0,
        _ => (1.0 + mantissa) * 2f32.powi(exponent - 7),
    };
    if code < 128 { magnitude } else { -magnitude }
}

/// A kind of code, `bytes` as codes of that kind, and the numbers that they stand for.
fn coded(kind: usize, bytes: &[u8], table: [f32; 256]) -> (Code, Vec<u8>, Vec<f32>) {
    let numbers = |number: &dyn Fn(u8) -> f32| bytes.iter().map(|&byte| number(byte)).collect::<Vec<_>>();
    let looked_up = numbers(&|byte| table[usize::from(byte)]);
    match kind {
        0 => (Code::UInt8, bytes.into(), numbers(&f32::from)),
        1 => (Code::Int8, bytes.into(), numbers(&|byte| f32::from(byte as i8))),
        2 => (Code::Float8E4M3Fn, bytes.into(), numbers(&plain_e4m3)),
        3 => (Code::Float32, bytemuck::cast_slice(&looked_up).into(), looked_up),
        4 => (Code::Byte(Arc::new(table)), bytes.into(), looked_up),
        _ => (
            Code::nibble(*table.first_chunk().unwrap()),
            bytes.iter().map(|byte| byte % 16).collect(),
            numbers(&|byte| table[usize::from(byte % 16)]),
        ),
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(200) })]

    #[test]
    fn streams_along_rows_unpack_as_bit_by_bit(
        packing in packings(),
        (rows, first, len) in (1..4usize, 0..40usize, 1..200usize),
        noise in vec(any::<u8>(), 720),
    ) {
        let stride = (first + len).div_ceil(8) * packing.bits;
        let source = &noise[..rows * stride];
        let row = |stream| (first..first + len).map(move |item| plain_item(packing, stream, item));
        let expected: Vec<_> = source.chunks(stride).flat_map(row).collect();
        for level in levels() {
            let mut out = vec![0; rows * len];
            dispatch!(level, simd => packing.unpack_along_with(simd, source, rows, first, &mut out));
            prop_assert_eq!(&out, &expected, "{:?}", level);
        }
    }

    #[test]
    fn streams_down_columns_unpack_as_bit_by_bit(
        packing in packings(),
        (width, columns, item) in (prop::sample::select(&[1, 4]), 1..80usize, 0..32usize),
        noise in vec(any::<u8>(), 32 * 80),
    ) {
        let source = &noise[..4 * packing.bits * columns];
        let stream = |column| source.chunks(width).skip(column).step_by(columns).collect::<Vec<_>>().concat();
        let expected: Vec<_> = (0..columns).map(|column| plain_item(packing, &stream(column), item)).collect();
        let mut out = vec![0xff; columns];
        packing.unpack_across(source, width, item, &mut out);
        prop_assert_eq!(out, expected);
    }

    #[test]
    fn every_code_meets_its_own_group(
        (kind, row_len, first_groups) in (0..6usize, 1..600usize, vec(0..9usize, 1..3)),
        (run, skipped) in (prop_oneof![Just(1), Just(32), 1..700usize], 0..700usize),
        index in prop::option::of((1..100u32).prop_flat_map(|groups| vec(0..groups, 600))),
        bytes in vec(any::<u8>(), 1200),
        floats in vec(-4.0..4.0f32, 700),
    ) {
        let len = row_len * first_groups.len();
        let (code, codes, numbers) = coded(kind, &bytes[..len], *floats.first_chunk().unwrap());
        let groups: Vec<_> = floats.windows(2).map(|pair| [pair[0], pair[1]]).collect();
        let formula = |number: f32, [scale, zero]: Group<f32>| (number - zero) * scale;
        let spread = match &index {
            Some(index) => Spread::Indexed(&index[..row_len]),
            None => Spread::Runs { first: run - skipped % run, len: run },
        };
        let group_of = |column: usize| index.as_ref().map_or((skipped % run + column) / run, |index| index[column] as usize);
        let bits = |value: f32| (!value.is_nan()).then_some(value.to_bits());
        let expected: Vec<_> = (0..len)
            .map(|at| bits(formula(numbers[at], groups[first_groups[at / row_len] + group_of(at % row_len)])))
            .collect();
        for level in levels() {
            let (rows, mut out) = (Rows { code: &code, codes: &codes, first_groups: &first_groups, spread }, vec![0f32; len]);
            dispatch!(level, simd => rows.scale_with(simd, &groups, formula, bytemuck::cast_slice_mut(&mut out)));
            prop_assert_eq!(&out.into_iter().map(bits).collect::<Vec<_>>(), &expected, "{:?}", level);
        }
    }

    #[test]
    fn whole_steps_give_the_bits_of_single_numbers(
        (kind, steps, first_groups) in (prop::sample::select(&[0, 1, 2, 3, 5]), 1..9usize, vec(0..9usize, 1..3)),
        (run, skipped) in (1..20usize, 0..20usize),
        formula in prop::sample::select(&[Formula::Zero, Formula::Bias, Formula::Divisor]),
        bytes in vec(any::<u8>(), 512),
        floats in vec(-4.0..4.0f32, 256),
    ) {
        let (row_len, run, skipped) = (32 * steps, 16 * run, 16 * (skipped % run));
        let len = row_len * first_groups.len();
        let (code, codes, numbers) = coded(kind, &bytes[..len], *floats.first_chunk().unwrap());
        let groups: Vec<_> = floats.windows(2).map(|pair| [pair[0], pair[1]]).collect();
        let bits = |value: f32| (!value.is_nan()).then_some(value.to_bits());
        let expected = (0..len).map(|at| {
            let [scale, offset] = groups[first_groups[at / row_len] + (skipped + at % row_len) / run];
            bits(match formula {
                Formula::Zero => (numbers[at] - offset) * scale,
                Formula::Bias => numbers[at] * scale + offset,
                Formula::Divisor => numbers[at] / scale,
            })
        });
        let spread = Spread::Runs { first: run - skipped, len: run };
        for level in levels() {
            let (rows, mut out) = (Rows { code: &code, codes: &codes, first_groups: &first_groups, spread }, vec![0f32; len]);
            let is_done = dispatch!(level, simd => rows.apply_in_steps(simd, &groups, formula, bytemuck::cast_slice_mut(&mut out)));
            prop_assert!(is_done && out.into_iter().map(bits).eq(expected.clone()), "{:?}", level);
        }
    }

    #[test]
    fn columns_come_out_as_rows(
        (sharing, bits) in prop::sample::select(&[(Sharing::Outputs, 4), (Sharing::Inputs, 2), (Sharing::Inputs, 4), (Sharing::Inputs, 8)]),
        (rows, columns) in ((0..10usize, 10..25usize), (0..10usize, 10..33usize)),
        groups in vec(0..3u32, 32),
        words in vec(any::<u8>(), 32 * 24),
        floats in vec(-4.0..4.0f32, 2 * 3 * 24),
    ) {
        let order = if sharing == Sharing::Outputs { Order::EvenThenOdd } else { Order::Rising };
        let (packing, (scales, zeros), outputs) = (Packing { bits, order }, floats.split_at(3 * 24), 24);
        let value = |output: usize, input: usize| {
            let code = match sharing {
                Sharing::Outputs => plain_item(packing, &words, input * outputs + output),
                Sharing::Inputs => {
                    let stream: Vec<_> = words.chunks(4).skip(output).step_by(outputs).collect();
                    plain_item(packing, &stream.concat(), input)
                }
            };
            let at = groups[input] as usize * outputs + output;
            (f32::from(code) - zeros[at]) * scales[at]
        };
        let wanted = [rows.0..rows.1, columns.0..columns.1];
        let expected: Vec<_> = wanted[0].clone().flat_map(|row| wanted[1].clone().map(move |column| (row, column))).map(|(row, column)| value(row, column)).collect();
        for level in levels() {
            let (stored, mut out) = (Columns { packing, sharing, words: &words, outputs, groups: &groups, scales, zeros }, vec![0f32; expected.len()]);
            dispatch!(level, simd => stored.scale_with(simd, wanted.clone(), bytemuck::cast_slice_mut(&mut out)));
            prop_assert_eq!(&out, &expected, "{:?}", level);
        }
    }
}

/// With small integers every sum is exact, in any order.
#[test]
fn rotation_is_the_product_with_the_matrix() {
    for len in [16_usize, 64, 256] {
        let values: Vec<_> = (0..2 * len).map(|at| (at * at % 251) as f32 - 100.0).collect();
        let entry = |row: usize, column: usize| {
            let digits = (0..len.ilog2()).step_by(2).filter(|shift| (row ^ column) >> shift & 3 == 3);
            [1.0, -1.0][digits.count() % 2] / (len as f32).sqrt()
        };
        let product = |run: &[f32], row| (0..len).map(|column| entry(row, column) * run[column]).sum::<f32>();
        let expected: Vec<_> = (0..2 * len).map(|at| product(&values[at / len * len..], at % len)).collect();
        for level in levels() {
            let mut out = values.clone();
            dispatch!(level, simd => rotate::rotate_with(simd, bytemuck::cast_slice_mut(&mut out), len));
            assert_eq!(out, expected, "{len} {level:?}");
        }
    }
}
