//! Fixtures, and files assembled without the crate's writer.

use std::path::Path;

use gguf_format::{Error, ErrorKind, Header, Writer};
use proptest::test_runner::{Config, RngSeed};

pub(crate) const FIXTURES: [&str; 5] =
    ["big-endian.gguf", "blocks.gguf", "grids.gguf", "plain.gguf", "shapes.gguf"];

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/gguf").join(name)).expect(name)
}

pub(crate) fn expectation(name: &str) -> serde_json::Value {
    serde_json::from_slice(&fixture(&format!("{name}.expect.json"))).unwrap()
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::with_cases(cases) }
}

#[track_caller]
pub(crate) fn assert_error<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("no error that says {words:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// All that `file` holds, written anew.
pub(crate) fn rewritten(file: &[u8]) -> Vec<u8> {
    let header = Header::parse(file).unwrap();
    let mut writer = Writer::new(header.byte_order());
    for &(key, value) in header.metadata() {
        writer.add_metadata(key, value).unwrap();
    }
    for tensor in header.tensors() {
        writer.add_tensor(tensor.name(), tensor.tensor_type().unwrap(), tensor.shape()).unwrap();
    }
    let mut out = Vec::new();
    let data = header.tensors().iter().map(|tensor| tensor.data(file).unwrap());
    writer.finish().unwrap().write(&mut out, data).unwrap();
    out
}

/// A little-endian file, field by field.
pub(crate) struct Fields {
    pub(crate) bytes: Vec<u8>,
    length_width: usize,
}

impl Fields {
    pub(crate) fn start(version: u32, tensors: u64, pairs: u64) -> Self {
        let length_width = if version == 1 { 4 } else { 8 };
        Self { bytes: b"GGUF".to_vec(), length_width }.u32(version).length(tensors).length(pairs)
    }

    pub(crate) fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend(bytes);
        self
    }

    pub(crate) fn u32(self, number: u32) -> Self {
        self.raw(&number.to_le_bytes())
    }

    pub(crate) fn length(self, number: u64) -> Self {
        let width = self.length_width;
        self.raw(&number.to_le_bytes()[..width])
    }

    pub(crate) fn string(self, text: impl AsRef<[u8]>) -> Self {
        self.length(text.as_ref().len() as u64).raw(text.as_ref())
    }

    /// The dimensions run fastest first.
    pub(crate) fn tensor(self, name: &str, dimensions: &[u64], type_id: u32, offset: u64) -> Self {
        let entry = self.string(name).u32(dimensions.len() as u32);
        dimensions.iter().copied().fold(entry, Self::length).u32(type_id).raw(&offset.to_le_bytes())
    }

    pub(crate) fn data(mut self, data: &[u8]) -> Vec<u8> {
        self.bytes.resize(self.bytes.len().next_multiple_of(32), 0);
        self.raw(data).bytes
    }
}
