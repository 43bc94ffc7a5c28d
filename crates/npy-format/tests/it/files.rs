//! Loading, saving and appending by path.

use std::fs;
use std::path::PathBuf;

use npy_format::{Array, ErrorKind, Header, Order, append, load, save};
use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use crate::support::{any_header, data_for, npy_of, scalar, seeded, with_fields};

fn file_with(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = crate::scratch();
    let path = folder.path().join("a.npy");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn bytes_npy(data: &[u8], shape: &[usize], order: Order) -> Vec<u8> {
    npy_of(&Header::new(scalar("u1"), shape, order).unwrap(), data)
}

#[test]
fn saving_replaces_the_file_and_leaves_no_other() {
    let (folder, path) = file_with(b"old");
    save(&path, &[1.5f64, 2.5], &[2, 1]).unwrap();
    assert_eq!(load::<f64>(&path).unwrap(), (vec![1.5, 2.5], vec![2, 1]));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn folder_is_not_replaced() {
    let folder = crate::scratch();
    assert_eq!(save(folder.path(), &[1u8], &[]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[cfg(unix)]
#[test]
fn saving_keeps_permissions_and_symbolic_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let mode = |path: &PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (folder, path) = file_with(b"old");
    let (new, link) = (folder.path().join("new.npy"), folder.path().join("link.npy"));
    save(&new, &[1u8], &[]).unwrap();
    assert_eq!(mode(&new), mode(&path));

    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    save(&link, &[2u8], &[]).unwrap();
    assert!(link.is_symlink());
    assert_eq!((mode(&path), load::<u8>(&path).unwrap().0), (0o640, vec![2]));
}

#[test]
fn false_size_is_refused_before_allocating_and_names_the_file() {
    let (_folder, path) = file_with(&with_fields("'|u1'", "(2000000000,)", b"abc"));
    let error = load::<u8>(&path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Truncated);
    assert!(error.to_string().contains("a.npy"));
}

#[test]
fn append_after_a_killed_one_removes_its_remains() {
    let (_folder, path) = file_with(&[bytes_npy(b"ab", &[1, 2], Order::C), b"half a row".to_vec()].concat());
    assert_eq!(load::<u8>(&path).unwrap().0, b"ab");
    append(&path, b"cd", &[1, 2]).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes_npy(b"abcd", &[2, 2], Order::C));
}

#[test]
fn header_without_room_is_rewritten() {
    let (folder, path) = file_with(&with_fields("'|u1'", "(9,)", b"123456789"));
    append(&path, b"0", &[1]).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes_npy(b"1234567890", &[10], Order::C));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn foreign_header_with_room_keeps_its_length() {
    let original = with_fields("'|u1'", "(9,)      ", b"123456789");
    let (_folder, path) = file_with(&original);
    append(&path, b"0", &[1]).unwrap();
    assert_eq!(fs::read(&path).unwrap().len(), original.len() + 1);
    assert_eq!(load::<u8>(&path).unwrap().0, b"1234567890");
}

#[test]
fn refused_append_changes_nothing() {
    let matrix = bytes_npy(b"abcd", &[2, 2], Order::C);
    let cases = [
        (bytes_npy(b"abc", &[1, 3], Order::C), ErrorKind::ShapeMismatch),
        (bytes_npy(b"abcd", &[2, 2], Order::Fortran), ErrorKind::ShapeMismatch),
        (bytes_npy(b"a", &[], Order::C), ErrorKind::ShapeMismatch),
        (with_fields("'|i1'", "(1, 2)", b"ab"), ErrorKind::TypeMismatch),
        (with_fields("'|O'", "(1, 2)", b"N."), ErrorKind::InvalidInput),
        (matrix.repeat(2), ErrorKind::InvalidInput),
        (matrix[..matrix.len() - 1].to_vec(), ErrorKind::Truncated),
    ];
    for (bytes, kind) in cases {
        let (_folder, path) = file_with(&bytes);
        assert_eq!(append(&path, b"xy", &[1, 2]).unwrap_err().kind(), kind);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn appending_equals_saving_the_whole(
        whole in any_header().prop_filter("needs an axis", |header| !header.shape().is_empty()),
        split in any::<Index>(),
    ) {
        let axis = if whole.order() == Order::C { 0 } else { whole.shape().len() - 1 };
        let part = |len| {
            let mut shape = whole.shape().to_vec();
            shape[axis] = len;
            Header::new(whole.dtype().clone(), &shape, whole.order()).unwrap()
        };
        let first_len = split.index(whole.shape()[axis] + 1);
        let (first, second) = (part(first_len), part(whole.shape()[axis] - first_len));
        let data = data_for(&whole);
        let (first_data, second_data) = data.split_at(first.data_len().unwrap());

        let (_folder, path) = file_with(&npy_of(&first, first_data));
        Array::new(second, second_data).unwrap().append_to(&path).unwrap();
        prop_assert_eq!(fs::read(&path).unwrap(), npy_of(&whole, &data));
    }
}
