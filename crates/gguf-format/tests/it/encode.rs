//! What blocks decode to, and what is refused.

use gguf_format::TensorType::{self, *};
use gguf_format::{ByteOrder, Decoder, Encoder, ErrorKind};
use sha2::{Digest, Sha256};

use crate::support::assert_error;

const COLUMNS: usize = 512;

/// Numbers from 0 to 1.
fn uniform(mut seed: u32) -> impl FnMut() -> f32 {
    move || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 8) as f32 / 16_777_216.0
    }
}

/// Bell-shaped, with as few digits as `bfloat16` has, which makes for ties.
fn weights(rows: usize) -> Vec<f32> {
    let mut next = uniform(1);
    let mut weight = || (next() + next() + next() + next() - 2.0) * 0.1;
    (0..rows * COLUMNS).map(|_| f32::from_bits(weight().to_bits() & 0xffff_0000)).collect()
}

fn importance() -> Vec<f32> {
    let mut next = uniform(2);
    (0..COLUMNS).map(|_| next() * next() * next()).collect()
}

fn try_encode(
    tensor_type: TensorType,
    values: &[f32],
    importance: Option<&[f32]>,
) -> gguf_format::Result<Vec<u8>> {
    let mut blocks = vec![0xaa; values.len() / tensor_type.block_values() * tensor_type.block_bytes()];
    Encoder::new(tensor_type)?.encode(values, importance, &mut blocks)?;
    Ok(blocks)
}

fn encode(tensor_type: TensorType, values: &[f32], importance: Option<&[f32]>) -> Vec<u8> {
    try_encode(tensor_type, values, importance).unwrap()
}

fn round_trip(tensor_type: TensorType, values: &[f32], importance: Option<&[f32]>) -> Vec<f32> {
    let (decoder, mut out) = (Decoder::new(tensor_type, ByteOrder::Little).unwrap(), values.to_vec());
    decoder.decode(&encode(tensor_type, values, importance), &mut out).unwrap();
    out
}

/// The root of the weighted squares of the errors, over that of the values.
fn relative_error(found: &[f32], values: &[f32], weights: &[f32]) -> f64 {
    let (mut errors, mut squares) = (0.0, 0.0);
    for ((&found, &value), &weight) in found.iter().zip(values).zip(weights.iter().cycle()) {
        let (found, value, weight) = (f64::from(found), f64::from(value), f64::from(weight));
        errors += weight * (found - value).powi(2);
        squares += weight * value.powi(2);
    }
    (errors / squares).sqrt()
}

/// What each type makes of the values, without importance and with it.
fn round_trips(values: &[f32]) -> impl Iterator<Item = (TensorType, Vec<f32>)> {
    Encoder::TYPES.iter().flat_map(|&tensor_type| {
        [None, Some(&[1.0; 256][..])].map(|columns| (tensor_type, round_trip(tensor_type, values, columns)))
    })
}

fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))[..16].into()
}

/// What `ggml_quantize_chunk` of llama.cpp b9222 makes of 16 rows of `weights`: the relative error, and the
/// weighted one when it is given `importance`.
const GGML_ERRORS: [(TensorType, f64, f64); 13] = [
    (Q8_0, 0.0051011, 0.0051108),
    (Q4_0, 0.082436, 0.072253),
    (Q4_1, 0.075253, 0.060542),
    (Q5_0, 0.040833, 0.036051),
    (Q5_1, 0.036689, 0.029392),
    (Q2_K, 0.28441, 0.22014),
    (Q3_K, 0.14578, 0.12684),
    (Q4_K, 0.068776, 0.061337),
    (Q5_K, 0.034981, 0.03119),
    (Q6_K, 0.017124, 0.015348),
    (IQ4_NL, 0.073572, 0.067172),
    (IQ4_XS, 0.074171, 0.067771),
    (MXFP4, 0.11634, 0.11707),
];

#[test]
fn no_type_has_a_larger_error_than_in_ggml() {
    assert_eq!(GGML_ERRORS.map(|(tensor_type, ..)| tensor_type), Encoder::TYPES);
    let (values, importance) = (weights(16), importance());
    for (tensor_type, plain, weighted) in GGML_ERRORS {
        let blind = round_trip(tensor_type, &values, None);
        let error = relative_error(&blind, &values, &[1.0]);
        assert!(error < 1.001 * plain, "{tensor_type}: {error}");
        let error =
            relative_error(&round_trip(tensor_type, &values, Some(&importance)), &values, &importance);
        assert!(error < weighted, "{tensor_type} with importance: {error}");
        assert!(error < relative_error(&blind, &values, &importance), "{tensor_type} ignores importance");
    }
}

#[test]
fn types_without_a_search_have_the_bytes_of_ggml() {
    for (tensor_type, expected) in [
        (Q8_0, "505d40b21f7a1a90"),
        (Q4_0, "f66b6883e52e07e8"),
        (Q4_1, "dc82ff19c8e0d55b"),
        (Q5_0, "3037f52c0bcf0a0d"),
        (Q5_1, "d2b08294c022cfc1"),
        (MXFP4, "5dfe3f178ecc5449"),
    ] {
        assert_eq!(digest(&encode(tensor_type, &weights(16), None)), expected, "{tensor_type}");
    }
}

/// People compare the checksums of their files. Change this one only for a gain, and say so in the changelog.
#[test]
fn every_platform_gives_the_same_bytes() {
    let (values, importance) = (weights(2), importance());
    let both =
        |&tensor_type| [encode(tensor_type, &values, None), encode(tensor_type, &values, Some(&importance))];
    assert_eq!(
        digest(&Encoder::TYPES.iter().flat_map(both).flatten().collect::<Vec<_>>()),
        "5bf11257b32c0555"
    );
}

#[test]
fn work_may_be_cut_at_any_block() {
    for &tensor_type in Encoder::TYPES {
        // Rows of three blocks straddle the eight that are encoded at a time.
        let (len, values, importance) = (tensor_type.block_values(), weights(5), importance().repeat(2));
        let (values, importance) = (&values[..9 * len], &importance[..3 * len]);
        let blocks = values.chunks(len).zip(importance.chunks(len).cycle());
        let cut: Vec<_> =
            blocks.flat_map(|(values, columns)| encode(tensor_type, values, Some(columns))).collect();
        assert_eq!(encode(tensor_type, values, Some(importance)), cut, "{tensor_type}");
        assert_eq!(encode(tensor_type, &[], Some(importance)), [0_u8; 0]);
    }
}

#[test]
fn zeros_stay_zeros_and_specks_stay_specks() {
    for &tensor_type in Encoder::TYPES {
        for importance in [None, Some(&[0.0; 256][..]), Some(&[f32::MAX; 256])] {
            assert_eq!(round_trip(tensor_type, &[0.0, -0.0].repeat(128), importance), [0.0; 256]);
            for speck in [1e-44, 1e-38, 1e-29, 1e-20, 1e-9] {
                let found = round_trip(tensor_type, &[speck, -speck, 0.0, speck].repeat(64), importance);
                assert!(found.iter().all(|x| x.abs() <= 2.0 * speck), "{tensor_type} {speck}: {found:?}");
            }
        }
    }
}

#[test]
fn constants_are_as_exact_as_a_half() {
    for constant in [1.0, -1.0, 0.75, -3072.0] {
        for (tensor_type, found) in round_trips(&[constant; 256]) {
            let error = relative_error(&found, &[constant; 256], &[1.0]);
            assert!(error < 2e-3, "{tensor_type} {constant}: {error}");
        }
    }
}

#[test]
fn an_outlier_is_kept() {
    for outlier in [96.0, -96.0] {
        let mut values = weights(1);
        values[77] = outlier;
        for (tensor_type, found) in round_trips(&values) {
            assert!((found[77] - outlier).abs() < 0.5, "{tensor_type}: {outlier} became {}", found[77]);
        }
    }
}

#[test]
fn columns_without_importance_are_still_encoded() {
    let values = weights(1);
    let lone: Vec<_> = (0..COLUMNS).map(|column| f32::from(column % 32 == 5)).collect();
    for (tensor_type, usual, _) in GGML_ERRORS {
        for (importance, most) in [(&[0.0; COLUMNS][..], 1.1), (&lone, 4.0)] {
            let error = relative_error(&round_trip(tensor_type, &values, Some(importance)), &values, &[1.0]);
            assert!(error < most * usual, "{tensor_type}: {error}");
        }
    }
}

/// The columns that carry a model's massive activations are like this.
#[test]
fn a_tiny_weight_of_vast_importance_is_kept() {
    let (mut values, mut importance) = (weights(4), [1.0; COLUMNS]);
    importance[77] = 1e6;
    values
        .iter_mut()
        .skip(77)
        .step_by(COLUMNS)
        .zip([3e-3, -4e-3, 5e-3, -2e-3])
        .for_each(|(value, tiny)| *value = tiny);
    for tensor_type in [Q4_1, Q5_1, Q2_K, Q4_K, Q5_K, IQ4_NL, IQ4_XS] {
        let found = round_trip(tensor_type, &values, Some(&importance));
        for (found, value) in found.iter().zip(&values).skip(77).step_by(COLUMNS) {
            assert!((found - value).abs() < 3e-4, "{tensor_type}: {value} became {found}");
        }
    }
}

/// The errors are ggml's, as above.
#[test]
fn a_column_of_vast_importance_has_less_error_than_in_ggml() {
    let (mut values, mut importance) = (weights(64), [1.0; COLUMNS]);
    importance[77] = 1e7;
    values.iter_mut().skip(77).step_by(COLUMNS).for_each(|value| *value /= 16.0);
    for (tensor_type, theirs) in [(Q2_K, 0.032351), (Q4_K, 0.025247), (Q5_K, 0.054472)] {
        let found = round_trip(tensor_type, &values, Some(&importance));
        let error = relative_error(&found, &values, &importance);
        assert!(error < theirs, "{tensor_type}: {error}");
    }
}

#[test]
fn values_are_encoded_well_or_refused_however_large() {
    let values = &weights(1)[..256];
    for (tensor_type, usual, _) in GGML_ERRORS {
        for importance in [None, Some(&[1.0; 256][..])] {
            let grown =
                |doublings: i32| values.iter().map(|x| x * 8.0 * 2_f32.powi(doublings)).collect::<Vec<_>>();
            let is_refused =
                |&doublings: &i32| try_encode(tensor_type, &grown(doublings), importance).is_err();
            let largest = grown((15..30).chain(125..128).find(is_refused).unwrap() - 1);
            let error = relative_error(&round_trip(tensor_type, &largest, importance), &largest, &[1.0]);
            assert!(error < 1.25 * usual, "{tensor_type}: {error}");
        }
    }
}

#[test]
fn what_no_block_can_hold_is_refused_by_index() {
    for &tensor_type in Encoder::TYPES {
        let last = 255 + tensor_type.block_values();
        for (index, value, words) in [
            (0, f32::NAN, "value NaN"),
            (last, -f32::NAN, "value NaN"),
            (77, f32::INFINITY, "value inf"),
            (last - 1, f32::NEG_INFINITY, "value -inf"),
            (256, -3e38, "value -3e38: its scales reach"),
        ] {
            let mut values = vec![0.0; last + 1];
            values[index] = value;
            assert_error(try_encode(tensor_type, &values, None), ErrorKind::Unencodable(index), words);
        }
    }
}

#[test]
fn wrong_arguments_are_refused() {
    assert_error(Encoder::new(IQ2_XS), ErrorKind::Unsupported, "IQ2_XS cannot be encoded");
    let refuses = |len: usize, importance: Option<&[f32]>, bytes: usize, words: &str| {
        let result = Encoder::new(Q4_0).unwrap().encode(&vec![0.0; len], importance, &mut vec![0; bytes]);
        assert_error(result, ErrorKind::InvalidArgument, words);
    };
    refuses(33, None, 18, "33 values are not 18 bytes of Q4_0");
    refuses(32, None, 19, "32 values are not 19 bytes of Q4_0");
    for columns in [0, 16, 64] {
        refuses(96, Some(&vec![1.0; columns]), 54, &format!("not rows with {columns} importances"));
    }
    for wrong in [-1.0, f32::NAN, f32::INFINITY] {
        let mut importance = [1.0; 32];
        importance[9] = wrong;
        refuses(32, Some(&importance), 18, &format!("column 9 has the importance {wrong}"));
    }
}
