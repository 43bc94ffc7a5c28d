//! Builds files and arbitrary headers.

use npy_format::{Array, DType, Field, Header, Order, Record, TypeStr};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn scalar(code: &str) -> TypeStr {
    code.parse().unwrap()
}

/// An npy whose header is exactly `text`: of version 1.0 where that can hold it, else of 3.0.
pub(crate) fn with_text(text: &str, data: &[u8]) -> Vec<u8> {
    let preamble = match u16::try_from(text.len()) {
        Ok(len) if text.is_ascii() => [&[1, 0][..], &len.to_le_bytes()].concat(),
        _ => [&[3, 0][..], &(text.len() as u32).to_le_bytes()].concat(),
    };
    [npy_format::MAGIC, &preamble[..], text.as_bytes(), data].concat()
}

pub(crate) fn with_fields(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_text(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), data)
}

pub(crate) fn npy_of(header: &Header, data: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Array::new(header.clone(), data).unwrap().write(&mut bytes).unwrap();
    bytes
}

pub(crate) fn data_for(header: &Header) -> Vec<u8> {
    (0..header.data_len().unwrap()).map(|index| (index % 251) as u8).collect()
}

pub(crate) fn any_order() -> impl Strategy<Value = Order> {
    prop_oneof![Just(Order::C), Just(Order::Fortran)]
}

pub(crate) fn any_header() -> impl Strategy<Value = Header> {
    let scalars = r"[<>](b1|[iu][1248]|f[248]|f16|c8|c16|[Mm]8(\[(25)?(ms|D)\])?|[USV][0-5])"
        .prop_map(|code| DType::from(scalar(&code)));
    let dtype = scalars.prop_recursive(2, 6, 3, |inner| {
        let field = (inner, prop::collection::vec(0..3usize, 0..3), 0..3usize);
        prop::collection::btree_map("(?s).{1,4}", field, 0..4).prop_map(|fields| {
            let with_padding = fields.into_iter().flat_map(|(name, (dtype, shape, padding))| {
                [Field::new(name, dtype, &shape), Field::new("", scalar(&format!("V{padding}")), &[])]
            });
            Record::new(with_padding).unwrap().into()
        })
    });
    (dtype, prop::collection::vec(0..4usize, 0..5), any_order())
        .prop_map(|(dtype, shape, order)| Header::new(dtype, &shape, order).unwrap())
}
