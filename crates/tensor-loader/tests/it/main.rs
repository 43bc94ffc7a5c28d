//! Tests of `tensor-loader` through its public API.

// They read and write files of every format.
#![cfg(all(feature = "pytorch", feature = "numpy", feature = "ctranslate2", feature = "safetensors"))]
#![cfg(all(feature = "write", feature = "quantize", feature = "rayon"))]

#[cfg(feature = "lora")]
mod accounting;
mod adapters;
mod cases;
mod casts;
mod charging;
mod containers;
mod control;
mod conventions;
mod craft;
mod far;
mod folders;
#[cfg(feature = "gguf")]
mod gguf_reading;
#[cfg(feature = "gguf")]
mod gguf_writing;
#[cfg(all(feature = "onnx", feature = "tensorflow"))]
mod graphs;
mod handing_in;
mod hidden_code;
mod honest_limits;
mod hostile;
mod integrity;
#[cfg(feature = "orbax")]
mod jax;
#[cfg(feature = "hdf5")]
mod keras;
mod large_files;
mod layouts;
#[cfg(feature = "gguf")]
mod llama_cpp;
mod measuring;
#[cfg(feature = "lora")]
mod merging;
mod mutated;
mod naming;
mod packed;
mod producers;
#[cfg(feature = "gguf")]
mod quantizing_blocks;
mod quantizing_folders;
mod reading;
mod runs;
mod saving;
mod scanning;
mod schemes;
mod serving;
mod sharing;
mod sources;
#[cfg(feature = "zstd")]
mod split;
mod steps;
mod streaming;
mod trees;
mod views;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use sha2::{Digest, Sha256};
use tensor_loader::Weights;

/// WASI cannot map a file, so nothing is borrowed from one.
const MAPS_FILES: bool = !cfg!(target_os = "wasi");

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

fn open(name: &str) -> Weights {
    Weights::open(fixture(name)).unwrap()
}

/// Every valid fixture, with what Python reads from it.
fn cases() -> Vec<(PathBuf, serde_json::Value)> {
    let files = ["torch", "numpy", "ct2"].into_iter().flat_map(|folder| fixture(folder).read_dir().unwrap());
    let mut cases: Vec<_> = files
        .filter_map(|file| {
            let path = file.unwrap().path();
            let case = PathBuf::from(path.to_str()?.strip_suffix(".expect.json")?);
            let needs_codecs = case
                .extension()
                .is_some_and(|last| ["bz2", "xz", "lzma", "lz4"].iter().any(|codec| last == *codec));
            // It has an axis of 2^33.
            let is_too_long = usize::BITS < 64 && case.ends_with("saved-empty.npy");
            if needs_codecs && !cfg!(feature = "codecs") || is_too_long {
                return None;
            }
            Some((case, serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()))
        })
        .collect();
    cases.sort_by(|a, b| a.0.cmp(&b.0));
    assert!(cases.len() > 100);
    cases
}

fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Names and contents, to compare two ways of getting the same weights.
fn contents(weights: &Weights) -> Vec<(String, Vec<u8>)> {
    let tensors = weights.tensors().filter(|tensor| tensor.has_data());
    tensors.map(|tensor| (tensor.name().to_owned(), tensor.bytes().unwrap().into_owned())).collect()
}

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

/// A temporary folder. It lies in Cargo's, since WASI has none of the system.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn scratch_file() -> tempfile::NamedTempFile {
    tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
