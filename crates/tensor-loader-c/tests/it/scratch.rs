use std::mem::MaybeUninit;
use std::path::Path;

use tempfile::tempdir;
use tensor_loader::{SaveOptions, Tensor, Weights};
use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

#[test]
fn much_inflated_data_goes_to_the_scratch_folder() {
    let (folder, data) = (tempdir().unwrap(), [&vec![0; 65 << 20][..], b"end"].concat());
    let (path, len) = (folder.path().join("large.npz"), data.len());
    let model = Weights::from_tensors([&Tensor::from_vec("t", data, &[len]).unwrap()]).unwrap();
    SaveOptions::new().compress(true).plan_model(&path, &model).unwrap().save().unwrap();

    let open_with_scratch = |scratch: &Path| {
        let mut options = tl_options_new();
        assert_eq!(
            unsafe { tl_options_set_scratch_folder(Some(&mut options), c_path(scratch).as_ptr()) },
            TL_OK
        );
        tensor(&made(|out| unsafe { tl_open(c_path(&path).as_ptr(), Some(&options), out) }), c"t")
    };
    let tensor = open_with_scratch(folder.path());
    let data = output(|out| tl_tensor_borrow(Some(&tensor), out));
    assert!(bytes(Text { data: data.cast(), len }).ends_with(b"\0end"));
    // On Windows a scratch file has a name while it is in use.
    let count = || folder.path().read_dir().unwrap().count();
    assert!(count() == 1 || cfg!(windows));
    drop(tensor);
    assert_eq!(count(), 1);

    let tensor = open_with_scratch(&folder.path().join("absent"));
    assert_fails(
        tl_tensor_borrow(Some(&tensor), Some(&mut MaybeUninit::uninit())),
        TL_NO_SUCH_FILE,
        "absent",
    );
}
