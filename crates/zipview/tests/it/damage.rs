//! Damaged and hostile zips.

use std::io::Read;

use proptest::prelude::*;
use proptest::sample::Index;
use zipview::{Error, ErrorKind, Zip};

use crate::support::{DEFLATED, STORED, patch_central, read_error, seeded, zip_of};

// Offsets of fields within a central header.
const FLAGS: usize = 8;
const METHOD: usize = 10;
const CRC: usize = 16;
const PACKED_SIZE: usize = 20;
const SIZE: usize = 24;
const LOCAL_OFFSET: usize = 42;

const TEXT: &[u8] = b"one fish, two fish, red fish, blue fish";

fn sample() -> Vec<u8> {
    zip_of(&[("a", STORED, TEXT), ("b", DEFLATED, TEXT), ("c", STORED.align(64).size_hint(u64::MAX), TEXT)])
}

fn deflated_with(field: usize, value: u32) -> Vec<u8> {
    let mut archive = zip_of(&[("a", DEFLATED, TEXT)]);
    patch_central(&mut archive, 0, field, &value.to_le_bytes());
    archive
}

#[test]
fn every_cut_says_truncated() {
    let archive = sample();
    for len in 2..archive.len() {
        let error = Zip::parse(&archive[..len]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated, "{len}: {error}");
        assert!(error.to_string().contains("truncated"));
    }
}

#[test]
fn cut_zip_is_not_mistaken_for_the_zip_inside_it() {
    for inner in [zip_of(&[]), sample()] {
        let outer = zip_of(&[("inner.zip", STORED, &inner)]);
        let end = Zip::parse(&outer).unwrap().get(0).unwrap().open().unwrap().range().end;
        Zip::parse(&outer[..end]).unwrap_err();
    }
}

#[test]
fn entries_that_share_bytes_are_refused_at_once() {
    for (index, field, value) in [(1, LOCAL_OFFSET, 0u32), (0, PACKED_SIZE, 100)] {
        let mut archive = sample();
        patch_central(&mut archive, index, field, &value.to_le_bytes());
        assert_eq!(Zip::parse(&archive).unwrap_err().kind(), ErrorKind::Overlap);
    }
}

#[test]
fn local_extra_field_cannot_push_data_into_the_next_entry() {
    let mut archive = sample();
    archive[28] = 40;
    assert_eq!(read_error(&archive).kind(), ErrorKind::Overlap);
}

#[test]
fn entry_past_the_end_is_named() {
    let error = Zip::parse(&deflated_with(LOCAL_OFFSET, 1 << 30)).unwrap_err();
    assert_eq!((error.kind(), error.entry()), (ErrorKind::Truncated, Some("a")));
}

#[test]
fn entries_beyond_the_declared_count_are_not_dropped() {
    let mut archive = sample();
    let end_record = archive.len() - 22;
    archive[end_record + 8..end_record + 12].copy_from_slice(&[2, 0, 2, 0]);
    assert_eq!(Zip::parse(&archive).unwrap_err().kind(), ErrorKind::Malformed);
}

#[test]
fn local_header_is_checked_when_its_entry_is_opened() {
    for (offset, word) in [(0, "signature"), (8, "method"), (18, "size"), (22, "size"), (30, "name")] {
        let mut archive = sample();
        archive[offset] ^= 8;
        let error = read_error(&archive);
        assert_eq!((error.kind(), error.offset()), (ErrorKind::HeaderMismatch, Some(0)));
        assert!(error.to_string().contains(word), "{error}");
    }
}

#[test]
fn encryption_and_other_methods_are_named() {
    let mut archive = sample();
    patch_central(&mut archive, 0, METHOD, &[12]);
    assert!(read_error(&archive).to_string().contains("bzip2"));
    patch_central(&mut archive, 0, FLAGS, &[9]);
    assert_eq!(read_error(&archive).kind(), ErrorKind::Encrypted);
}

#[test]
fn impossible_ratio_is_refused_before_allocating() {
    let archive = deflated_with(SIZE, 4_000_000_000);
    let error = Zip::parse(&archive).unwrap().get(0).unwrap().open().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CorruptStream);
}

#[test]
fn stream_must_have_its_declared_length() {
    let len = TEXT.len() as u32;
    for (field, value) in [(SIZE, len - 1), (SIZE, len + 1), (SIZE, 0), (PACKED_SIZE, 5)] {
        assert_eq!(read_error(&deflated_with(field, value)).kind(), ErrorKind::CorruptStream);
    }
}

#[test]
fn every_way_of_inflating_checks_the_crc() {
    let archive = deflated_with(CRC, 1);
    let data = Zip::parse(&archive).unwrap().get(0).unwrap().open().unwrap();
    let mut reader = data.reader();
    let errors = [
        data.verify().unwrap_err(),
        data.to_vec().unwrap_err(),
        data.read_into(2, &mut [0; 3]).unwrap_err(),
        Error::from(reader.read_exact(&mut [0; TEXT.len()]).unwrap_err()),
        Error::from(reader.read_to_end(&mut Vec::new()).unwrap_err()),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Checksum; 5]);
}

#[test]
fn stored_crc_is_checked_on_request_unless_it_is_zero() {
    let mut archive = sample();
    archive[31] ^= 1;
    let verify = |archive: &[u8]| Zip::parse(archive).unwrap().get(0).unwrap().verify();
    assert_eq!(verify(&archive).unwrap_err().kind(), ErrorKind::Checksum);
    patch_central(&mut archive, 0, CRC, &[0; 4]);
    verify(&archive).unwrap();
}

#[test]
fn control_characters_in_names_are_escaped() {
    let mut archive = zip_of(&[("\x1b[2J", STORED, TEXT)]);
    archive[0] = 0;
    assert!(read_error(&archive).to_string().contains(r#""\u{1b}[2J""#));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn mutation_never_yields_wrong_verified_bytes(edits in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut archive = sample();
        for (index, byte) in edits {
            *index.get_mut(&mut archive) = byte;
        }
        if let Ok(zip) = Zip::parse(&archive) {
            for entry in zip.entries().filter(|entry| entry.verify().is_ok()) {
                prop_assert_eq!(&*entry.bytes().unwrap(), TEXT);
            }
        }
        zipview::Writer::extending(std::io::sink(), std::io::Cursor::new(&archive)).ok();
    }
}
