use ct2_format::{DType, ErrorKind, Mode, Model};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

fn with_weight(rows: usize, values: &[f32]) -> Vec<u8> {
    let shape = [rows as u32, (values.len() / rows) as u32];
    file(6, &[variable("a/weight", &shape, FLOAT32, &floats(values))], &[])
}

#[track_caller]
fn assert_refused(bytes: &[u8], mode: Mode, words: &str) {
    let mut out = Vec::new();
    assert_error(Model::parse(bytes).unwrap().requantize(mode, &mut out), ErrorKind::Unsupported, words);
    assert!(out.is_empty());
}

#[test]
fn every_mode_gives_the_converters_bytes() {
    let source = fixture("seq2seq-float32.bin");
    for &mode in Mode::ALL {
        assert!(requantized(&source, mode) == fixture(&format!("seq2seq-{mode}.bin")), "{mode}");
    }
    for (source, target) in
        [("whisper-float32.bin", "whisper-int8.bin"), ("decoder-bfloat16.bin", "decoder-int8.bin")]
    {
        assert!(requantized(&fixture(source), Mode::Int8) == fixture(target), "{target}");
    }
}

#[test]
fn model_in_the_wanted_mode_is_unchanged() {
    for &mode in Mode::ALL {
        let bytes = fixture(&format!("seq2seq-{mode}.bin"));
        assert!(requantized(&bytes, mode) == bytes, "{mode}");
    }
}

#[test]
fn kept_integers_keep_their_float32_scales() {
    assert!(
        requantized(&fixture("seq2seq-int8.bin"), Mode::Int8Float16) == fixture("seq2seq-int8_float16.bin")
    );
}

#[test]
fn back_to_float_gives_the_dequantized_values_and_no_scales() {
    for source in ["seq2seq-int8.bin", "seq2seq-int16.bin", "version-3-int8.bin"].map(fixture) {
        let bytes = requantized(&source, Mode::Float32);
        let (before, after) = (Model::parse(&source).unwrap(), Model::parse(&bytes).unwrap());
        assert_eq!(after.get("decoder/projection/weight").unwrap().dtype(), DType::Float32);
        for name in after.variables().iter().map(|variable| variable.name()) {
            assert!(!name.ends_with("weight_scale"));
            assert_eq!(after.dequantize(name, None).unwrap(), before.dequantize(name, None).unwrap());
        }
    }
}

#[test]
fn one_integer_type_becomes_the_other_by_way_of_float32() {
    for (source, mode) in [("seq2seq-int8.bin", Mode::Int16), ("seq2seq-int16.bin", Mode::Int8)] {
        let source = fixture(source);
        assert!(requantized(&source, mode) == requantized(&requantized(&source, Mode::Float32), mode));
    }
}

#[test]
fn old_version_is_raised_only_as_far_as_its_types_need() {
    let version = |name, mode| Model::parse(&requantized(&fixture(name), mode)).unwrap().version();
    assert_eq!(version("version-2-int16.bin", Mode::Int8), 2);
    assert_eq!(version("version-2-int16.bin", Mode::Float16), 4);
    assert_eq!(version("version-3-int8.bin", Mode::Int8BFloat16), 4);
    assert_eq!(version("version-5-int8.bin", Mode::Float16), 5);
}

#[test]
fn version_1_takes_integers_but_no_16_bit_floats() {
    let source = file(1, &[entry("dense/kernel:0", &[1, 2], 4, 2, &floats(&[1.0, -0.5]))], &[]);
    let weight = entry("dense/kernel:0", &[1, 2], 1, 2, &[127, -64_i8 as u8]);
    let scale = entry("dense/kernel:0_scale", &[1], 4, 1, &floats(&[127.0]));
    assert_eq!(requantized(&source, Mode::Int8), file(1, &[weight, scale], &[]));
    assert_refused(&source, Mode::Float16, "version 1 cannot hold float16");
}

#[test]
fn alias_stays_behind_its_target() {
    let bytes =
        file(6, &[variable("m/weight", &[1, 1], FLOAT32, &floats(&[2.0]))], &[("z", "m/weight"), ("a", "z")]);
    let bytes = requantized(&bytes, Mode::Int16);
    assert_eq!(Model::parse(&bytes).unwrap().dequantize("a", None).unwrap().0, [2.0]);
}

#[test]
fn models_that_would_lose_something_are_refused() {
    let float = variable("a/weight", &[1, 1], FLOAT32, &floats(&[1.0]));
    let integer = variable("a/weight", &[1, 1], INT8, &[1]);
    let scale = |name| variable(name, &[1], FLOAT32, &floats(&[1.0]));
    let own = scale("a/weight_scale");
    for (variables, aliases, words) in [
        (vec![float.clone(), float.clone()], &[][..], "occurs twice"),
        (vec![float, own.clone()], &[], "is taken"),
        (vec![integer.clone(), own.clone()], &[("gamma", "a/weight_scale")], "would change"),
        (vec![integer, own, scale("b_scale")], &[("b", "a/weight")], "scale of its own"),
    ] {
        assert_refused(&file(6, &variables, aliases), Mode::Int16, words);
    }
    assert_refused(&file(6, &[variable("a/weight", &[1 << 20, 0], FLOAT32, &[])], &[]), Mode::Int8, "empty");
}

#[test]
fn failed_write_is_reported() {
    let bytes = fixture("seq2seq-float32.bin");
    let result = Model::parse(&bytes).unwrap().requantize(Mode::Int8, &mut [0_u8; 100][..]);
    assert_error(result, ErrorKind::Io(std::io::ErrorKind::WriteZero), "cannot write");
}

#[test]
fn modes_go_by_the_converters_names() {
    assert!(Mode::ALL.iter().all(|mode| mode.to_string().parse::<Mode>().unwrap() == *mode));
    assert_error("int4".parse::<Mode>(), ErrorKind::InvalidArgument, "int8_bfloat16");
}

/// Holds the streamed, vectorized quantizer to the formulas, one value at a time.
fn assert_follows_the_formula(rows: usize, values: &[f32], mode: Mode) {
    let bytes = requantized(&with_weight(rows, values), mode);
    let model = Model::parse(&bytes).unwrap();
    let (weight, scales) = (model.get("a/weight").unwrap(), model.get("a/weight_scale").unwrap());
    let (integers, group_len) = match mode {
        Mode::Int16 => (weight.to_vec::<i16>().unwrap(), values.len()),
        _ => (weight.to_vec::<i8>().unwrap().into_iter().map(i16::from).collect(), values.len() / rows),
    };
    let (scales, dequantized) =
        (scales.to_vec::<f32>().unwrap(), model.dequantize("a/weight", None).unwrap().0);
    for (group, values) in values.chunks(group_len).enumerate() {
        let largest = values.iter().fold(0.0_f32, |largest, value| largest.max(value.abs()));
        let scale = match mode {
            Mode::Int16 => 1024.0 / largest,
            _ if largest == 0.0 => 1.0,
            _ => 127.0 / largest.max(127.0 / f32::MAX),
        };
        assert_eq!(scales[group], scale);
        for (value, index) in values.iter().zip(group * group_len..) {
            assert_eq!(integers[index], (value * scale).round_ties_even() as i16);
            assert_eq!(dequantized[index], f32::from(integers[index]) / scale);
        }
    }
}

#[test]
fn ties_zeros_and_subnormals_follow_the_formula() {
    for mode in [Mode::Int8, Mode::Int16] {
        assert_follows_the_formula(1, &[127.0, 0.5, 1.5, 2.5, -0.5, -126.5], mode);
        assert_follows_the_formula(2, &[0.0, -0.0], mode);
        assert_follows_the_formula(1, &[1e-40, -1e-42, 0.0], mode);
    }
}

#[test]
fn very_long_and_very_many_rows_follow_the_formula() {
    let values: Vec<f32> = (0..600_000).map(|index| (index as f32).sin() * (index % 50_001) as f32).collect();
    assert_follows_the_formula(3, &values[..60_000], Mode::Int8);
    assert_follows_the_formula(3, &values[..60_000], Mode::Int16);
    assert_follows_the_formula(values.len(), &values, Mode::Int8);
}

#[test]
fn row_that_is_not_finite_dequantizes_to_nan() {
    let bytes = requantized(&with_weight(3, &[f32::NAN, 1.0, f32::INFINITY, 1.0, 127.0, 1.0]), Mode::Int8);
    let values = Model::parse(&bytes).unwrap().dequantize("a/weight", None).unwrap().0;
    assert!(values[..4].iter().all(|value| value.is_nan()));
    assert_eq!(values[4..], [127.0, 1.0]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_weight_follows_the_formula(
        rows in 1..5_usize,
        values in prop_oneof![prop::collection::vec(-4.0..4.0_f32, 4..200), prop::collection::vec(any::<f32>(), 4..20)],
        mode in select(&[Mode::Int8, Mode::Int16][..]),
    ) {
        assert_follows_the_formula(rows, &values[..values.len() / rows * rows], mode);
    }

    #[test]
    fn casts_round_to_nearest_and_widen_exactly(values in prop::collection::vec(-7e4..7e4_f32, 1..1200)) {
        let to_f16: fn(f32) -> f32 = |value| half::f16::from_f32_const(value).to_f32_const();
        let to_bf16: fn(f32) -> f32 = |value| half::bf16::from_f32_const(value).to_f32_const();
        for (mode, round) in [(Mode::Float16, to_f16), (Mode::BFloat16, to_bf16)] {
            let rounded: Vec<f32> = values.iter().copied().map(round).collect();
            let narrow = requantized(&with_weight(1, &values), mode);
            prop_assert!(requantized(&narrow, Mode::Float32) == with_weight(1, &rounded));
        }
    }
}
