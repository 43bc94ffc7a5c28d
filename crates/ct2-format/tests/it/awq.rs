use ct2_format::{Awq, ErrorKind, Mode, Model, Quantization, Writer};
use half::f16;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

const GEMM: u8 = 1;
const GEMV: u8 = 2;
const OUTPUTS: usize = 136;
const INPUTS: usize = 512;

fn settings(packing: u8, group: usize) -> Option<Awq> {
    let json = format!(
        r#"{{"quantization_type": {packing}, "quantization_bits": 4, "quantization_group_size": {group}}}"#
    );
    Awq::from_config(json.as_bytes()).unwrap()
}

fn nibble(row: usize, column: usize) -> usize {
    (row * 7919 + column * 104_729 + row * column) % 251 % 16
}

fn zero(row: usize, group: usize) -> usize {
    nibble(row + 1000, group)
}

fn scale(row: usize, group: usize) -> f32 {
    (1 + row + 3 * group) as f32 / 64.0
}

fn table<T>([rows, columns]: [usize; 2], item: impl Fn(usize, usize) -> T) -> ([usize; 2], Vec<T>) {
    ([rows, columns], (0..rows * columns).map(|index| item(index / columns, index % columns)).collect())
}

/// A model with the weight `w`, packed one word at a time.
fn packed(packing: u8, group: usize) -> Vec<u8> {
    let order = if packing == GEMM { [0, 2, 4, 6, 1, 3, 5, 7] } else { [0, 1, 2, 3, 4, 5, 6, 7] };
    let word = |index: usize, item: &dyn Fn(usize) -> usize| {
        order.iter().rev().fold(0, |word, offset| word << 4 | item(8 * index + offset) as i32)
    };
    let groups = INPUTS / group;
    let (weight, scale, zero) = if packing == GEMM {
        (
            table([INPUTS, OUTPUTS / 8], |column, index| word(index, &|row| nibble(row, column))),
            table([groups, OUTPUTS], |group, row| f16::from_f32(scale(row, group))),
            table([groups, OUTPUTS / 8], |group, index| word(index, &|row| zero(row, group))),
        )
    } else {
        let words = groups.div_ceil(8).next_multiple_of(128_usize.div_ceil(group));
        (
            table([OUTPUTS, INPUTS / 8], |row, index| word(index, &|column| nibble(row, column))),
            table([OUTPUTS, 8 * words], |row, group| f16::from_f32(scale(row, group))),
            table([OUTPUTS, words], |row, index| word(index, &|group| zero(row, group))),
        )
    };
    let mut writer = Writer::new("TestSpec", 1).unwrap();
    writer.add("w", &weight.0, &weight.1).unwrap().alias("tied", "w").unwrap();
    writer.add("w_scale", &scale.0, &scale.1).unwrap().add("w_zero", &zero.0, &zero.1).unwrap();
    let mut bytes = Vec::new();
    writer.write(&mut bytes).unwrap();
    bytes
}

fn value(group: usize, row: usize, column: usize) -> f32 {
    (nibble(row, column) as f32 - zero(row, column / group) as f32) * scale(row, column / group)
}

#[test]
fn both_packings_unpack_to_outputs_by_inputs() {
    for packing in [GEMM, GEMV] {
        let bytes = packed(packing, 64);
        let (values, shape) =
            Model::parse(&bytes).unwrap().dequantize("tied", settings(packing, 64)).unwrap();
        assert_eq!(shape, [OUTPUTS, INPUTS]);
        assert!(values == table([OUTPUTS, INPUTS], |row, column| value(64, row, column)).1);
    }
}

#[test]
fn missing_or_wrong_settings_are_refused() {
    let bytes = packed(GEMM, 64);
    let model = Model::parse(&bytes).unwrap();
    assert_error(model.quantization("w", None), ErrorKind::Config, "config.json");
    assert_error(model.quantization("w", settings(GEMM, 128)), ErrorKind::Quantization, "implies");
    assert_error(model.quantization("w", settings(GEMV, 64)), ErrorKind::Quantization, "groups of 64");
    assert_error(model.requantize(Mode::Int8, Vec::new()), ErrorKind::Unsupported, "AWQ");
}

#[test]
fn invalid_configuration_names_its_fault() {
    assert_eq!(settings(0, 0), None);
    for (json, words) in [
        ("{", "config.json"),
        ("[]", "object"),
        (r#"{"quantization_type": 3}"#, "quantization_type"),
        (r#"{"quantization_type": 1, "quantization_bits": 8}"#, "must be 4, not 8"),
        (r#"{"quantization_type": 1, "quantization_bits": 4, "quantization_group_size": 0}"#, "group_size"),
    ] {
        assert_error(Awq::from_config(json.as_bytes()), ErrorKind::Config, words);
    }
}

#[test]
fn wrong_ranges_and_lengths_are_refused() {
    let bytes = packed(GEMV, 128);
    let model = Model::parse(&bytes).unwrap();
    let Ok(Some(Quantization::Awq(awq))) = model.quantization("w", settings(GEMV, 128)) else {
        panic!("not AWQ")
    };
    let run = |weight, rows, len| {
        awq.layout().dequantize(
            weight,
            awq.scale().data(),
            awq.zero().data(),
            rows,
            0..1,
            &mut vec![0.0; len],
        )
    };
    let weight = awq.weight().data();
    assert_error(run(weight, OUTPUTS..OUTPUTS + 1, 1), ErrorKind::InvalidArgument, "outside");
    assert_error(run(weight, 0..1, 2), ErrorKind::InvalidArgument, "output");
    assert_error(run(&weight[4..], 0..1, 1), ErrorKind::InvalidArgument, "weight");
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_rectangle_matches_the_formula(
        packing in GEMM..=GEMV,
        group in select(&[32, 64, 128, 256][..]),
        ends: [[Index; 2]; 2],
    ) {
        let range = |ends: [Index; 2], len: usize| {
            let [a, b] = ends.map(|end| end.index(len + 1));
            a.min(b)..a.max(b)
        };
        let (rows, columns) = (range(ends[0], OUTPUTS), range(ends[1], INPUTS));
        let expected = table([rows.len(), columns.len()], |r, c| value(group, rows.start + r, columns.start + c)).1;

        let bytes = packed(packing, group);
        let model = Model::parse(&bytes)?;
        let Some(Quantization::Awq(awq)) = model.quantization("w", settings(packing, group))? else {
            panic!("not AWQ")
        };
        let mut out = vec![f32::NAN; expected.len()];
        awq.layout().dequantize(awq.weight().data(), awq.scale().data(), awq.zero().data(), rows, columns, &mut out)?;
        prop_assert!(out == expected);
    }
}
