//! Holds every vector path to a twin that works out one value at a time.

mod plain_layout;
mod plain_search;

use fearless_simd::Level;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Encoder;

/// The instruction sets that this machine has, of those that encoders tell apart.
fn levels() -> [Level; 2] {
    [Level::baseline(), Level::new()]
}

/// Sixteen numbers from -1 to 1, in one of the shapes that take a path of their own.
fn group() -> impl Strategy<Value = [f32; 16]> {
    let any = || prop::array::uniform16(-1.0..1.0_f32);
    prop_oneof![
        8 => any(),
        2 => any().prop_map(|values| values.map(|value| value * value * value * value * value)),
        // Ties, in rounding and between the extremes.
        3 => any().prop_map(|values| values.map(|value| (value * 16.0).round() / 16.0)),
        1 => any().prop_map(|values| values.map(f32::abs)),
        1 => any().prop_map(|values| values.map(|value| value * 0.0)),
        1 => any().prop_map(|values| values.map(|value| value * 1e-40)),
        1 => (-1.0..1.0_f32).prop_map(|value| [value; 16]),
    ]
}

/// `len` numbers, in which a shape often fills a whole block of 32.
fn numbers(len: usize) -> impl Strategy<Value = Vec<f32>> {
    let run = prop_oneof![(group(), group()).prop_map(<[_; 2]>::from), group().prop_map(|group| [group; 2])];
    prop::collection::vec(run, len / 32).prop_map(|runs| runs.as_flattened().concat())
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_instruction_set_gives_the_bytes_of_the_plain_twin(
        values in numbers(352),
        importance in numbers(352),
        halvings in prop_oneof![Just(0), 0..40, 40..160],
        importance_doublings in -20..20,
    ) {
        let importance: Vec<_> = importance.iter().map(|x| x.abs() * 2_f32.powi(6 * importance_doublings)).collect();
        for &tensor_type in Encoder::TYPES {
            let (encoder, block_len) = (Encoder::new(tensor_type).unwrap(), tensor_type.block_values());
            let size = (f64::from(encoder.limit) * 0.5_f64.powi(halvings)) as f32;
            let len = values.len() / block_len * block_len;
            let values: Vec<_> = values[..len].iter().map(|value| value * size).collect();
            for importance in [None, Some(&importance[..len])] {
                let block = |start: usize| {
                    let importance = importance.map(|importance| &importance[start..][..block_len]);
                    let fitted = plain_search::fit(tensor_type, &values[start..][..block_len], importance);
                    plain_layout::bytes(tensor_type, &fitted)
                };
                let expected: Vec<_> = (0..len).step_by(block_len).flat_map(block).collect();
                for level in levels() {
                    let mut out = vec![0xaa; expected.len()];
                    Encoder { level, ..encoder }.encode(&values, importance, &mut out).unwrap();
                    prop_assert_eq!(&out, &expected, "{} with {:?}, weighted: {}", tensor_type, level, importance.is_some());
                }
            }
        }
    }
}
