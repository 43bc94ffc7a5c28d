//! Reading sound archives.

use std::borrow::Cow;
use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use proptest::prelude::*;
use zipview::{ErrorKind, Location, Zip};

use crate::support::{DEFLATED, STORED, noise, patch_central, replace_all, seeded, zip_of};

#[test]
fn stored_entry_is_a_slice_of_the_archive() {
    let archive = zip_of(&[("a", STORED, b"hello")]);
    let zip = Zip::parse(&archive).unwrap();
    let entry = zip.find("a").unwrap();
    let Cow::Borrowed(bytes) = entry.bytes().unwrap() else { panic!("copied") };
    assert_eq!(bytes, b"hello");
    assert!(std::ptr::eq(bytes, &archive[entry.open().unwrap().range()]));
}

#[test]
fn location_is_small_and_outlives_the_zip() {
    let archive = zip_of(&[("a", DEFLATED, b"hello")]);
    let location = Zip::parse(&archive).unwrap().get(0).unwrap().location();
    assert!(size_of::<Location>() <= 64);
    assert_eq!(location.open(&archive).unwrap().to_vec().unwrap(), b"hello");
    assert_eq!(location.open(b"another").unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn last_entry_of_a_name_wins_and_all_are_listed() {
    let mut archive = zip_of(&[("one", STORED, b"old"), ("x", STORED, b""), ("two", STORED, b"new")]);
    assert!(!Zip::parse(&archive).unwrap().has_duplicate_names());
    replace_all(&mut archive, b"two", b"one");
    let zip = Zip::parse(&archive).unwrap();
    assert!(zip.has_duplicate_names());
    assert_eq!(zip.entries().map(|entry| entry.name()).collect::<Vec<_>>(), ["one", "x", "one"]);
    assert_eq!(*zip.find("one").unwrap().bytes().unwrap(), *b"new");
    assert!(zip.find("two").is_none());
}

#[test]
fn backslashes_become_slashes_except_in_the_raw_name() {
    let archive = zip_of(&[(r"a\b", STORED, b""), (r"folder\", STORED, b"")]);
    let zip = Zip::parse(&archive).unwrap();
    assert_eq!(zip.find("a/b").unwrap().raw_name(), r"a\b");
    assert_eq!(zip.entries().map(|entry| entry.is_dir()).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn name_that_is_not_utf8_is_read_as_cp437() {
    let mut archive = zip_of(&[("grXn", STORED, b"green")]);
    replace_all(&mut archive, b"grXn", b"gr\x81n");
    assert_eq!(*Zip::parse(&archive).unwrap().find("grün").unwrap().bytes().unwrap(), *b"green");
}

#[test]
fn names_that_leave_their_folder_are_flagged() {
    let is_unsafe =
        |name| Zip::parse(&zip_of(&[(name, STORED, b"")])).unwrap().get(0).unwrap().has_unsafe_name();
    for name in ["/etc", r"\share", "C:x", "..", "a/../b", r"a\..\b", "a/.."] {
        assert!(is_unsafe(name), "{name}");
    }
    for name in ["a", "./a", "a..b", "..a/b..", "kernel:0"] {
        assert!(!is_unsafe(name), "{name}");
    }
}

#[test]
fn reading_past_the_end_is_an_error() {
    let archive = zip_of(&[("a", STORED, b"hello"), ("b", DEFLATED, b"hello")]);
    for entry in Zip::parse(&archive).unwrap().entries() {
        for skip in [3, u64::MAX] {
            let error = entry.open().unwrap().read_into(skip, &mut [0; 3]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
        }
    }
}

#[test]
fn archive_of_another_writer_keeps_its_comment() {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer.set_comment("a comment").unwrap();
    writer.start_file("wide", zip::write::SimpleFileOptions::default().large_file(true)).unwrap();
    writer.write_all(b"hello").unwrap();
    let archive = writer.finish().unwrap().into_inner();

    let zip = Zip::parse(&archive).unwrap();
    assert_eq!(zip.comment(), b"a comment");
    assert_eq!(*zip.find("wide").unwrap().bytes().unwrap(), *b"hello");
}

#[test]
fn a_comment_that_imitates_the_end_and_bytes_after_the_end_are_passed_over() {
    let mut archive = zip_of(&[("a", STORED, b"hello")]);
    let imitation = [&b"PK\x05\x06"[..], &[7; 16], &[0; 2]].concat();
    archive.splice(archive.len() - 2.., [&[22, 0], &*imitation, &[0; 500]].concat());
    let zip = Zip::parse(&archive).unwrap();
    assert_eq!((zip.len(), zip.comment()), (1, &*imitation));
}

#[test]
fn a_unicode_path_wins_unless_the_stored_name_has_changed() {
    let mut archive = zip_of(&[("a", STORED, b"")]);
    let field = [&[0x75, 0x70, 7, 0, 1], &crc32fast::hash(b"a").to_le_bytes()[..], "é".as_bytes()].concat();
    archive.splice(archive.len() - 22..archive.len() - 22, field);
    patch_central(&mut archive, 0, 30, &[11]);
    assert_eq!(Zip::parse(&archive).unwrap().get(0).unwrap().name(), "é");
    patch_central(&mut archive, 0, 46, b"b");
    assert_eq!(Zip::parse(&archive).unwrap().get(0).unwrap().name(), "b");
}

#[test]
fn every_fixture_lists_as_the_zip_crate_lists_it() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let files = ["torch", "numpy"].into_iter().flat_map(|folder| fixtures.join(folder).read_dir().unwrap());
    let mut compared = 0;
    for archive in files.filter_map(|file| std::fs::read(file.unwrap().path()).ok()) {
        let (Ok(ours), Ok(mut theirs)) = (Zip::parse(&archive), zip::ZipArchive::new(Cursor::new(&archive)))
        else {
            continue;
        };
        for index in (0..theirs.len()).filter(|_| !ours.has_duplicate_names() && ours.len() > 1) {
            let Ok(expected) = theirs.by_index_raw(index) else { continue };
            let found = ours.get(index).unwrap();
            assert_eq!(found.raw_name(), expected.name().unwrap());
            assert_eq!(
                (found.size(), found.location().packed_size()),
                (expected.size(), expected.compressed_size())
            );
            compared += 1;
        }
    }
    assert!(compared > 100);
}

#[test]
fn every_npz_that_numpy_wrote_verifies() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/numpy");
    let mut verified = 0;
    for path in folder.read_dir().unwrap().map(|file| file.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "npz") {
            let archive = std::fs::read(&path).unwrap();
            for entry in Zip::parse(&archive).unwrap().entries() {
                entry.verify().unwrap_or_else(|error| panic!("{path:?}: {error}"));
                verified += 1;
            }
        }
    }
    assert!(verified > 10);
}

fn any_seek() -> impl Strategy<Value = SeekFrom> {
    prop_oneof![
        (0..1200u64).prop_map(SeekFrom::Start),
        (-600..600i64).prop_map(SeekFrom::Current),
        (-1200..100i64).prop_map(SeekFrom::End),
    ]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn reader_behaves_like_a_cursor(steps in prop::collection::vec((any_seek(), 0..400usize), 1..20)) {
        let content = noise(100).repeat(10);
        let archive = zip_of(&[("a", STORED, &content), ("b", DEFLATED, &content)]);
        for entry in Zip::parse(&archive).unwrap().entries() {
            let (mut reader, mut cursor) = (entry.reader().unwrap(), Cursor::new(&content));
            for &(seek, len) in &steps {
                prop_assert_eq!(reader.seek(seek).ok(), cursor.seek(seek).ok());
                let (mut actual, mut expected) = (vec![0; len], vec![0; len]);
                prop_assert_eq!(reader.read(&mut actual).unwrap(), cursor.read(&mut expected).unwrap());
                prop_assert_eq!(actual, expected);
            }
        }
    }

    #[test]
    fn read_into_gives_any_part(skip in 0..500usize, len in 0..=500usize) {
        let content = noise(100).repeat(10);
        let archive = zip_of(&[("a", STORED, &content), ("b", DEFLATED, &content)]);
        for entry in Zip::parse(&archive).unwrap().entries() {
            let mut part = vec![0; len];
            entry.open().unwrap().read_into(skip as u64, &mut part).unwrap();
            prop_assert_eq!(&part, &content[skip..skip + len]);
        }
    }
}
