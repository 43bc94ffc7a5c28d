use std::collections::BTreeMap;

use ct2_format::{DType, ErrorKind, Mode, Model, Writer, is_model};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

const DTYPES: &[DType] =
    &[DType::Float32, DType::Int8, DType::Int16, DType::Int32, DType::Float16, DType::BFloat16];

fn written(writer: &Writer<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    writer.write(&mut bytes).unwrap();
    bytes
}

#[test]
fn any_order_of_calls_gives_the_converters_bytes() {
    let bytes = fixture("seq2seq-float32.bin");
    let model = Model::parse(&bytes).unwrap();
    let mut writer = Writer::new(model.spec(), model.revision()).unwrap();
    for variable in model.variables().iter().rev() {
        writer.add_bytes(variable.name(), variable.dtype(), variable.shape(), variable.data()).unwrap();
    }
    for alias in model.aliases() {
        writer.alias(alias.name(), alias.target()).unwrap();
    }
    assert!(written(&writer) == bytes);

    let mut quantized = Vec::new();
    writer.write_quantized(Mode::Int16, &mut quantized).unwrap();
    assert!(quantized == fixture("seq2seq-int16.bin"));
}

#[test]
fn alias_of_an_alias_survives_sorting() {
    let mut writer = Writer::new("TestSpec", 3).unwrap();
    writer.add("m", &[], &[5_i8]).unwrap().alias("z", "m").unwrap().alias("a", "z").unwrap();
    assert_eq!(written(&writer), file(6, &[variable("m", &[], INT8, &[5])], &[("a", "m"), ("z", "m")]));
}

#[test]
fn what_the_format_cannot_hold_is_refused_and_leaves_no_trace() {
    assert_error(Writer::new("", 1), ErrorKind::InvalidArgument, "spec name");
    let mut writer = Writer::new("TestSpec", 1).unwrap();
    writer.add("a", &[], &[1_i8]).unwrap();
    let before = written(&writer);
    assert_error(writer.add("a", &[], &[1_i8]), ErrorKind::InvalidArgument, "taken");
    assert_error(writer.add("b", &[2], &[1_i8]), ErrorKind::InvalidArgument, "takes 2 bytes");
    assert_error(writer.add("b", &[1 << 30], &[1_i32]), ErrorKind::Unsupported, "4 GiB");
    assert_error(writer.add("b", &[1; 256], &[1_i8]), ErrorKind::Unsupported, "rank 256");
    assert_error(writer.add("b\0", &[], &[1_i8]), ErrorKind::Unsupported, "NUL");
    assert_error(writer.alias(&"b".repeat(65_535), "a"), ErrorKind::Unsupported, "65534 bytes");
    assert_error(writer.alias("b", "gone"), ErrorKind::UnresolvedAlias, "gone");
    assert_eq!(written(&writer), before);
}

fn tensor() -> impl Strategy<Value = (DType, Vec<usize>, Vec<u8>)> {
    (select(DTYPES), prop::collection::vec(0..4_usize, 0..5)).prop_flat_map(|(dtype, shape)| {
        let data = prop::collection::vec(any::<u8>(), dtype.size() * shape.iter().product::<usize>());
        (Just(dtype), Just(shape), data)
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_type_and_shape_reads_back(
        tensors in prop::collection::btree_map("[a-c/_é]{0,6}", tensor(), 0..6),
        revision: u32,
    ) {
        let mut writer = Writer::new("TestSpec", revision)?;
        for (name, (dtype, shape, data)) in &tensors {
            writer.add_bytes(name, *dtype, shape, data)?;
        }
        let bytes = written(&writer);
        let model = Model::parse(&bytes)?;
        let read = model.variables().iter().map(|v| (v.name().into(), (v.dtype(), v.shape().into(), v.data().into())));
        prop_assert_eq!(read.collect::<BTreeMap<String, _>>(), tensors);
        prop_assert!(is_model(&bytes) && model.revision() == revision);
    }
}
