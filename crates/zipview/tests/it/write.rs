//! Writing archives.

use std::io::{Cursor, Write};

use proptest::prelude::*;
use zipview::{EntryOptions, ErrorKind, Writer, Zip};

use crate::support::{DEFLATED, STORED, noise, positions, seeded, zip_of};

const MIB: usize = 1 << 20;

fn deflate(content: &[u8], threads: usize, write_len: usize) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).threads(threads);
    writer.start("a", DEFLATED).unwrap();
    content.chunks(write_len).for_each(|piece| writer.write_all(piece).unwrap());
    writer.finish().unwrap()
}

fn first_entry(archive: &[u8]) -> Vec<u8> {
    Zip::parse(archive).unwrap().get(0).unwrap().bytes().unwrap().into_owned()
}

#[test]
fn archive_without_entries_is_valid() {
    assert!(Zip::parse(&zip_of(&[])).unwrap().is_empty());
}

#[test]
fn deflated_bytes_depend_on_neither_threads_nor_write_sizes() {
    for len in [9 * MIB, 9 * MIB + 5] {
        let mut content = noise(2 * MIB + 1000);
        content.extend(noise(5000).repeat(1500));
        content.truncate(len);
        let expected = deflate(&content, 1, len);
        assert!(first_entry(&expected) == content);
        for (threads, write_len) in [(0, len), (2, 70_001), (3, 3 * MIB + 1), (1, MIB), (1, MIB - 1)] {
            assert!(
                deflate(&content, threads, write_len) == expected,
                "{threads} threads, {write_len} bytes"
            );
        }
    }
}

#[test]
fn distant_repeats_and_stretches_of_zeros_still_compress() {
    let rows = noise(30_001).repeat(70);
    assert!(deflate(&rows, 0, MIB).len() < rows.len() / 20);

    let mut padded = noise(MIB / 2);
    padded.resize(MIB, 0);
    assert!(deflate(&padded, 0, MIB).len() < MIB / 2 + MIB / 100);
}

#[test]
fn more_than_65535_entries_use_zip64() {
    let mut writer = Writer::new(Vec::new());
    for index in 0..66_000 {
        writer.start(&index.to_string(), STORED).unwrap();
    }
    writer.write_all(b"last").unwrap();
    let archive = writer.finish().unwrap();
    let zip = Zip::parse(&archive).unwrap();
    assert_eq!(zip.len(), 66_000);
    assert_eq!(*zip.find("65999").unwrap().bytes().unwrap(), *b"last");
}

#[test]
fn large_size_hint_widens_the_data_descriptor() {
    for (hint, len) in [(0, 16), (1 << 32, 24)] {
        let archive = zip_of(&[("a", STORED.size_hint(hint), b"hello")]);
        assert_eq!(positions(&archive, b"PK\x01\x02")[0] - positions(&archive, b"PK\x07\x08")[0], len);
    }
}

#[test]
fn refused_entry_leaves_the_writer_usable() {
    let mut writer = Writer::new(Vec::new());
    writer.start("a", STORED).unwrap();
    assert_eq!(writer.start("a", STORED).unwrap_err().kind(), ErrorKind::DuplicateName);
    for (name, options) in [(&*"n".repeat(65_536), STORED), ("a\0b", STORED), ("b", STORED.align(u16::MAX))] {
        assert_eq!(writer.start(name, options).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    writer.start("b", STORED).unwrap();
    assert_eq!(Zip::parse(&writer.finish().unwrap()).unwrap().len(), 2);
}

#[test]
fn failed_write_cannot_be_finished() {
    let mut full_disk = [0; 100];
    let mut writer = Writer::new(&mut full_disk[..]);
    writer.start("a", STORED).unwrap();
    assert_eq!(writer.write_all(&[0; 200]).unwrap_err().kind(), std::io::ErrorKind::WriteZero);
    assert!(writer.finish().unwrap_err().to_string().contains("earlier write failed"));
}

#[test]
fn bytes_outside_any_entry_are_refused() {
    Writer::new(Vec::new()).write_all(b"stray").unwrap_err();
}

#[test]
fn extending_gives_the_archive_written_in_one_go() {
    let entries = [("a", DEFLATED, &b"first"[..]), ("b", STORED.align(64), b"second")];
    for kept in 0..2 {
        let mut writer = Writer::extending(Vec::new(), Cursor::new(zip_of(&entries[..kept]))).unwrap();
        assert_eq!(writer.contains("a"), kept == 1);
        for &(name, options, bytes) in &entries[kept..] {
            writer.start(name, options).unwrap();
            writer.write_all(bytes).unwrap();
        }
        assert_eq!(writer.finish().unwrap(), zip_of(&entries));
    }
}

#[test]
fn extending_keeps_the_comment_and_refuses_old_names() {
    let mut archive = zip_of(&[("a", STORED, b"first")]);
    archive.splice(archive.len() - 2.., *b"\x02\x00hi");
    let mut writer = Writer::extending(Vec::new(), Cursor::new(archive)).unwrap();
    assert_eq!(writer.start("a", STORED).unwrap_err().kind(), ErrorKind::DuplicateName);
    assert_eq!(Zip::parse(&writer.finish().unwrap()).unwrap().comment(), b"hi");
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn entries_round_trip_at_their_alignment(
        entries in prop::collection::btree_map("[a-zé重/ ]{0,20}", any::<(bool, u8, Vec<u8>)>(), 0..8),
    ) {
        let options = |is_deflated, alignment: u8| -> EntryOptions {
            (if is_deflated { DEFLATED } else { STORED }).align(alignment.into())
        };
        let listed: Vec<_> = entries
            .iter()
            .map(|(name, (is_deflated, alignment, bytes))| (&**name, options(*is_deflated, *alignment), &**bytes))
            .collect();
        let archive = zip_of(&listed);
        let zip = Zip::parse(&archive).unwrap();
        prop_assert_eq!(zip.len(), entries.len());
        for (entry, (name, (is_deflated, alignment, bytes))) in zip.entries().zip(&entries) {
            entry.verify().unwrap();
            prop_assert_eq!((entry.name(), entry.is_compressed()), (&**name, *is_deflated));
            prop_assert_eq!(&*entry.bytes().unwrap(), &**bytes);
            prop_assert_eq!(entry.open().unwrap().range().start % usize::from(*alignment).max(1), 0);
        }
    }
}
