//! Builds archives and finds their fields.

use std::io::Write;

use proptest::test_runner::{Config, RngSeed};
use zipview::{EntryOptions, Error, Writer, Zip};

pub(crate) const STORED: EntryOptions = EntryOptions::stored();
pub(crate) const DEFLATED: EntryOptions = EntryOptions::deflated();

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn zip_of(entries: &[(&str, EntryOptions, &[u8])]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for &(name, options, bytes) in entries {
        writer.start(name, options).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap()
}

/// Bytes without repeats.
pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut bytes = Vec::with_capacity(len + 8);
    while bytes.len() < len {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

pub(crate) fn positions(archive: &[u8], pattern: &[u8]) -> Vec<usize> {
    (0..archive.len()).filter(|&at| archive[at..].starts_with(pattern)).collect()
}

/// Overwrites bytes at `offset` within the central header of entry `index`.
pub(crate) fn patch_central(archive: &mut [u8], index: usize, offset: usize, bytes: &[u8]) {
    let start = positions(archive, b"PK\x01\x02")[index] + offset;
    archive[start..start + bytes.len()].copy_from_slice(bytes);
}

pub(crate) fn replace_all(archive: &mut [u8], old: &[u8], new: &[u8]) {
    for at in positions(archive, old) {
        archive[at..at + old.len()].copy_from_slice(new);
    }
}

/// The error of reading the first entry of an archive that parses.
pub(crate) fn read_error(archive: &[u8]) -> Error {
    Zip::parse(archive).unwrap().get(0).unwrap().bytes().unwrap_err()
}
