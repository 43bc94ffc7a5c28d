//! Files that NumPy itself wrote.

use std::path::{Path, PathBuf};

use npy_format::Array;

fn fixtures(prefix: &str, suffix: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/numpy");
    let found: Vec<_> = (folder.read_dir().unwrap().map(Result::unwrap))
        .filter(|file| {
            file.file_name().to_str().is_some_and(|name| name.starts_with(prefix) && name.ends_with(suffix))
        })
        .map(|file| (file.path(), std::fs::read(file.path()).unwrap()))
        .collect();
    assert!(!found.is_empty(), "no fixture is named {prefix}*{suffix}");
    found
}

fn assert_rewrites_the_same(path: &Path, bytes: &[u8]) {
    let mut rewritten = Vec::new();
    Array::parse(bytes).unwrap_or_else(|error| panic!("{path:?}: {error}")).write(&mut rewritten).unwrap();
    assert!(rewritten == bytes, "{path:?}");
}

#[test]
fn what_numpy_saved_is_rewritten_byte_for_byte() {
    for (path, bytes) in fixtures("saved-", ".npy") {
        // It has an axis of 2^33.
        if usize::BITS < 64 && path.ends_with("saved-empty.npy") {
            assert_eq!(Array::parse(&bytes).unwrap_err().kind(), npy_format::ErrorKind::Overflow);
            continue;
        }
        assert_rewrites_the_same(&path, &bytes);
    }
}

#[test]
fn headers_of_other_writers_are_read() {
    for (path, bytes) in fixtures("header-", ".npy") {
        let array = Array::parse(&bytes).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert_eq!(array.header().data_offset() + array.data().len(), bytes.len(), "{path:?}");
    }
}

#[cfg(feature = "npz")]
#[test]
fn npz_members_are_rewritten_byte_for_byte() {
    for (path, bytes) in fixtures("", ".npz") {
        let npz = npy_format::Npz::parse(&bytes).unwrap();
        for member in npz.members().filter(|member| member.is_array().unwrap()) {
            assert_rewrites_the_same(&path.join(member.key()), &member.bytes().unwrap());
        }
    }
}
