//! Fixtures, and files assembled without the crate's writer.

use std::path::Path;

use ct2_format::{Error, ErrorKind, Mode, Model};
use proptest::test_runner::{Config, RngSeed};

pub(crate) const FLOAT32: u8 = 0;
pub(crate) const INT8: u8 = 1;
pub(crate) const INT16: u8 = 2;

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/ct2").join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}

pub(crate) fn requantized(bytes: &[u8], mode: Mode) -> Vec<u8> {
    let mut out = Vec::new();
    Model::parse(bytes).unwrap().requantize(mode, &mut out).unwrap();
    let (file, mut from_file) = (|| std::io::Cursor::new(bytes), Vec::new());
    ct2_format::Outline::parse(file(), bytes.len() as u64)
        .unwrap()
        .requantize(mode, file(), &mut from_file)
        .unwrap();
    assert!(from_file == out);
    out
}

#[track_caller]
pub(crate) fn assert_error<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

pub(crate) fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16 + 1).to_le_bytes(), text.as_bytes(), &[0]].concat()
}

/// A variable with these raw type and size fields.
pub(crate) fn entry(name: &str, shape: &[u32], code: u8, count: u32, data: &[u8]) -> Vec<u8> {
    let dimensions: Vec<u8> = shape.iter().flat_map(|dimension| dimension.to_le_bytes()).collect();
    [&string(name)[..], &[shape.len() as u8], &dimensions, &[code], &count.to_le_bytes(), data].concat()
}

/// A variable of version 4 or later.
pub(crate) fn variable(name: &str, shape: &[u32], id: u8, data: &[u8]) -> Vec<u8> {
    entry(name, shape, id, data.len() as u32, data)
}

pub(crate) fn file(version: u32, variables: &[Vec<u8>], aliases: &[(&str, &str)]) -> Vec<u8> {
    let mut bytes = version.to_le_bytes().to_vec();
    if version >= 2 {
        bytes.extend(string("TestSpec"));
        bytes.extend(3_u32.to_le_bytes());
    }
    bytes.extend((variables.len() as u32).to_le_bytes());
    bytes.extend(variables.concat());
    if version >= 3 {
        bytes.extend((aliases.len() as u32).to_le_bytes());
        bytes.extend(aliases.iter().flat_map(|(name, target)| [string(name), string(target)].concat()));
    }
    bytes
}
