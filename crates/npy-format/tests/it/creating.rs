//! Appending to a file that is not there yet.

use npy_format::{ErrorKind, append, load};

#[test]
fn first_append_creates_the_file() {
    let folder = crate::scratch();
    let path = folder.path().join("rows.npy");
    assert_eq!(append(&path, &[1u8], &[]).unwrap_err().kind(), ErrorKind::ShapeMismatch);
    assert!(!path.exists());
    append(&path, &[1u8, 2], &[1, 2]).unwrap();
    append(&path, &[3u8, 4], &[1, 2]).unwrap();
    assert_eq!(load::<u8>(&path).unwrap(), (vec![1, 2, 3, 4], vec![2, 2]));
}
