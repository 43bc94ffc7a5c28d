use half::{bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Levels, pack_nibbles, raise_peaks, repeat, squared_error};
use crate::DType;
use crate::kernels::cast::from_e4m3fn;

type Rounding = fn(f32) -> f32;

/// Each code with its level, by rising magnitude within each sign.
fn table(levels: Levels) -> Vec<(u8, f32)> {
    let e2m1 = |code: u8| {
        [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code & 7)] * [1.0, -1.0][usize::from(code / 8)]
    };
    match levels {
        Levels::Int8 => (0..=255).map(|code: u8| (code, f32::from(code.cast_signed()))).collect(),
        Levels::Int4 => (0..16).map(|code| (code, f32::from(code) - 8.0)).collect(),
        Levels::E4M3 => {
            (0..=255).map(|code| (code, from_e4m3fn(code))).filter(|(_, level)| !level.is_nan()).collect()
        }
        Levels::E2M1 => (0..16).map(|code| (code, e2m1(code))).collect(),
    }
}

/// Searches the table. Of two that are equally near, the even code wins.
fn nearest(levels: Levels, table: &[(u8, f32)], ratio: f32) -> (u8, f32) {
    let has_sign = |level: f32| match levels {
        Levels::E4M3 => level.is_sign_negative() == ratio.is_sign_negative(),
        Levels::E2M1 => level.is_sign_negative() == (ratio < 0.0),
        Levels::Int8 | Levels::Int4 => true,
    };
    let rank =
        |&(code, level): &(u8, f32)| ((f64::from(level) - f64::from(ratio.clamp(-1e3, 1e3))).abs(), code % 2);
    let candidates = table.iter().copied().filter(|&(_, level)| has_sign(level));
    candidates.min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap()).unwrap()
}

#[test]
fn codes_are_the_nearest_levels() {
    // Ties, their neighbours, both zeros, and what lies beyond every range.
    let steps =
        (-1100..1100).flat_map(|step| [step as f32 / 8.0, step as f32 * 0.4371, step as f32 / 4096.0]);
    let values: Vec<_> = steps.chain([-0.0, -1e-9, 1e-41, -1e-41, 464.0, 3e38, -3e38]).collect();
    let precisions: [(DType, Rounding); 3] = [
        (DType::Float32, |ratio| ratio),
        (DType::BFloat16, |ratio| bf16::from_f32(ratio).into()),
        (DType::Float16, |ratio| f16::from_f32(ratio).into()),
    ];
    for levels in [Levels::Int8, Levels::Int4, Levels::E4M3, Levels::E2M1] {
        let table = table(levels);
        for ((precision, round), scale) in precisions.into_iter().zip([1.0, 0.5, 1.0]) {
            let (mut restored, mut codes) = (vec![scale; values.len()], vec![0; values.len()]);
            levels.encode(precision, &values, &mut restored, &mut codes);
            for ((value, code), restored) in values.iter().zip(codes).zip(restored) {
                let (expected, level) = nearest(levels, &table, round(value / scale));
                assert_eq!(
                    (code, restored),
                    (expected, level * scale),
                    "{value} as {levels:?} in {precision}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn peaks_and_their_repeats_follow_the_groups(
        values in prop::collection::vec(-9f32..9.0, 1..300),
        group in prop::sample::select(vec![16, 32, 128, 7]),
    ) {
        let mut peaks = vec![4.0; values.len().div_ceil(group)];
        raise_peaks(&values, group, &mut peaks);
        let plain = values.chunks(group).map(|group| group.iter().fold(4f32, |peak, value| peak.max(value.abs())));
        prop_assert_eq!(&peaks, &plain.collect::<Vec<_>>());
        let mut repeated = vec![0.0; values.len()];
        repeat(&peaks, group, &mut repeated);
        prop_assert_eq!(repeated, (0..values.len()).map(|at| peaks[at / group]).collect::<Vec<_>>());
    }

    #[test]
    fn nibbles_are_packed_low_first(pairs in prop::collection::vec([0u8..16, 0u8..16], 0..200)) {
        let mut packed = vec![0; pairs.len()];
        pack_nibbles(pairs.as_flattened(), &mut packed);
        prop_assert_eq!(packed, pairs.iter().map(|[low, high]| low + 16 * high).collect::<Vec<_>>());
    }

    #[test]
    fn errors_are_summed_at_any_magnitude(
        pairs in prop::collection::vec((-1f32..1.0, -1f32..1.0), 1..300),
        scale in prop::sample::select(vec![1f32, 1e-30, 1e30]),
    ) {
        let (values, restored): (Vec<_>, Vec<_>) = pairs.iter().map(|(a, b)| (a * scale, b * scale)).unzip();
        let error: f64 = values.iter().zip(&restored).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
        let energy: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
        let found = squared_error(&values, &restored);
        prop_assert!((found[0] / error - 1.0).abs() < 1e-5 && (found[1] / energy - 1.0).abs() < 1e-5);
    }
}
