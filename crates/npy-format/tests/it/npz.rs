//! Reading, writing and appending npz files.

use std::borrow::Cow;
use std::fs;
use std::io::Write;

use npy_format::{Array, Error, ErrorKind, Header, Npz, NpzWriter, Order, npz_keys};
use proptest::prelude::*;
use proptest::sample::Index;
use zipview::{EntryOptions, Zip};

use crate::support::{any_header, data_for, npy_of, scalar, seeded, with_fields};

fn zip_of(options: EntryOptions, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zipview::Writer::new(Vec::new());
    for (name, bytes) in entries {
        writer.start(name, options).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap()
}

fn npz_of(is_compressed: bool, values: &[i32]) -> Vec<u8> {
    let mut writer = NpzWriter::new(Vec::new()).compressed(is_compressed);
    writer.add("b", values, &[values.len()]).unwrap();
    writer.add("a", &[7u8], &[]).unwrap();
    writer.finish().unwrap()
}

#[test]
fn keys_follow_numpys_rules() {
    let names = ["a.npy", "b", "twice.npy.npy", "a", "b.npy", r"x\y.NPY", "1.npy", "2.npy"];
    let mut archive = zip_of(EntryOptions::stored(), &names.map(|name| (name, &b""[..])));
    while let Some(at) = archive.windows(5).position(|window| window == b"2.npy") {
        archive[at] = b'1';
    }
    let expected = [("a", 3), ("b", 1), ("twice.npy", 2), (r"x\y.NPY", 5), ("1", 7)];
    assert_eq!(
        npz_keys(&Zip::parse(&archive).unwrap()),
        expected.map(|(key, index)| (key.to_owned(), index))
    );
}

#[test]
fn stored_member_is_aligned_and_borrowed() {
    let bytes = npz_of(false, &[1, 2, 3]);
    let values = Npz::parse(&bytes).unwrap().member("b").unwrap().values::<i32>().unwrap();
    assert!(matches!(values, Cow::Borrowed([1, 2, 3])));
    assert_eq!((values.as_ptr().addr() - bytes.as_ptr().addr()) % 64, 0);
}

#[test]
fn compressed_members_are_read_alone_or_together() {
    let ramp: Vec<i32> = (0..300_000).collect();
    let bytes = npz_of(true, &ramp);
    let npz = Npz::parse(&bytes).unwrap();
    assert!(npz.member("b").unwrap().values::<i32>().unwrap() == ramp);

    let files = npz.read_many(["a", "b"]).unwrap();
    assert_eq!(Array::parse(&files[0]).unwrap().data(), [7]);
    assert!(Array::parse(&files[1]).unwrap().values::<i32>().unwrap() == ramp);
    assert_eq!(npz.read_many(["a", "c"]).unwrap_err().kind(), ErrorKind::MissingMember);
}

#[test]
fn faulty_member_is_named_and_spares_the_others() {
    let (short, sound) = (with_fields("'|u1'", "(9,)", b"abc"), with_fields("'|u1'", "(3,)", b"abc"));
    for options in [EntryOptions::stored(), EntryOptions::deflated()] {
        let bytes = zip_of(options, &[("short.npy", &short), ("notes", b"hi"), ("sound.npy", &sound)]);
        let npz = Npz::parse(&bytes).unwrap();
        let error = npz.member("short").unwrap().values::<u8>().unwrap_err();
        assert_eq!((error.kind(), error.member()), (ErrorKind::Truncated, Some("short.npy")));
        assert!(!npz.member("notes").unwrap().is_array().unwrap());
        assert_eq!(npz.member("notes").unwrap().header().unwrap_err().kind(), ErrorKind::NotNpy);
        assert_eq!(*npz.member("sound").unwrap().values::<u8>().unwrap(), *b"abc");
    }
}

#[test]
fn header_limit_applies_to_members() {
    let bytes = npz_of(true, &[1]);
    let npz = Npz::parse(&bytes).unwrap().header_limit(100);
    assert_eq!(npz.member("a").unwrap().header().unwrap_err().kind(), ErrorKind::HeaderLimit);
}

#[test]
fn raw_member_must_get_exactly_its_bytes() {
    let header = Header::new(scalar("u1"), &[3], Order::C).unwrap();
    let mut writer = NpzWriter::new(Vec::new());
    writer.write_all(b"stray").unwrap_err();
    writer.start("a", &header).unwrap();
    assert_eq!(Error::from(writer.write_all(b"four").unwrap_err()).kind(), ErrorKind::ShapeMismatch);
    writer.write_all(b"ab").unwrap();
    assert_eq!(writer.start("b", &header).unwrap_err().member(), Some("a.npy"));
    assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::ShapeMismatch);
}

#[test]
fn keys_that_numpy_would_confuse_are_refused() {
    for (first, second) in [("a", "a"), ("a", "a.npy"), ("a.npy", "a")] {
        let mut writer = NpzWriter::new(Vec::new());
        writer.add(first, &[1u8], &[]).unwrap();
        assert_eq!(writer.add(second, &[2u8], &[]).unwrap_err().kind(), ErrorKind::DuplicateName);
        assert_eq!(Npz::parse(&writer.finish().unwrap()).unwrap().len(), 1);
    }
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "WASI cannot duplicate a descriptor")]
fn append_takes_effect_only_when_finished() {
    let folder = crate::scratch();
    let (path, original) = (folder.path().join("a.npz"), npz_of(true, &[1, 2]));
    fs::write(&path, &original).unwrap();
    let appending = || {
        let mut writer = NpzWriter::append(&path).unwrap();
        assert_eq!(writer.add("a", &[0u8], &[]).unwrap_err().kind(), ErrorKind::DuplicateName);
        writer.add("c", &[3.5f32], &[1]).unwrap();
        writer.flush().unwrap();
        assert_eq!(fs::read(&path).unwrap(), original);
        writer
    };
    drop(appending());
    appending().finish().unwrap();

    let bytes = fs::read(&path).unwrap();
    let npz = Npz::parse(&bytes).unwrap();
    assert_eq!(npz.members().map(|member| member.key()).collect::<Vec<_>>(), ["b", "a", "c"]);
    assert_eq!(*npz.member("b").unwrap().values::<i32>().unwrap(), [1, 2]);
    assert_eq!(*npz.member("c").unwrap().values::<f32>().unwrap(), [3.5]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "WASI cannot duplicate a descriptor")]
fn appending_to_something_else_leaves_it_alone() {
    let folder = crate::scratch();
    let path = folder.path().join("a.npz");
    assert_eq!(NpzWriter::append(&path).unwrap_err().kind(), ErrorKind::Io);
    fs::write(&path, b"some text").unwrap();
    assert_eq!(NpzWriter::append(&path).unwrap_err().kind(), ErrorKind::Archive);
    assert_eq!(fs::read(&path).unwrap(), b"some text");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn members_of_every_type_round_trip(
        headers in prop::collection::btree_map("[a-zé/]{0,6}", any_header(), 0..4),
        is_compressed in any::<bool>(),
    ) {
        let mut writer = NpzWriter::new(Vec::new()).compressed(is_compressed);
        for (key, header) in &headers {
            writer.start(key, header).unwrap();
            writer.write_all(&data_for(header)).unwrap();
        }
        let bytes = writer.finish().unwrap();
        let npz = Npz::parse(&bytes).unwrap();
        prop_assert_eq!(npz.len(), headers.len());
        for (key, header) in &headers {
            let member = npz.member(key).unwrap();
            member.verify().unwrap();
            prop_assert_eq!(member.is_compressed(), is_compressed);
            prop_assert_eq!(member.bytes().unwrap(), npy_of(header, &data_for(header)));
        }
    }

    #[test]
    fn mutated_compressed_member_is_refused_or_right(index in any::<Index>(), byte in any::<u8>()) {
        let mut bytes = npz_of(true, &[1, 2, 3]);
        *index.get_mut(&mut bytes) = byte;
        if let Ok(values) = Npz::parse(&bytes).and_then(|npz| npz.member("b")?.values::<i32>()) {
            prop_assert_eq!(&*values, [1, 2, 3]);
        }
    }
}
