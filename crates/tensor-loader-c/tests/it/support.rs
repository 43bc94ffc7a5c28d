//! The calls that every test makes.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::slice;

use tensor_loader_c::Status::*;
use tensor_loader_c::*;

pub(crate) fn fixture(name: &str) -> String {
    format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn last_error() -> String {
    unsafe { CStr::from_ptr(tl_last_error()) }.to_str().unwrap().to_owned()
}

/// What a call writes to its last parameter.
#[track_caller]
pub(crate) fn output<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> Status) -> T {
    let mut out = MaybeUninit::uninit();
    assert_eq!(call(Some(&mut out)), TL_OK, "{}", last_error());
    unsafe { out.assume_init() }
}

pub(crate) fn handle<T>(
    call: impl FnOnce(Option<&mut MaybeUninit<Option<Box<T>>>>) -> Status,
) -> Result<Box<T>, Status> {
    let mut out = MaybeUninit::uninit();
    let status = call(Some(&mut out));
    let handle = unsafe { out.assume_init() };
    assert_eq!(handle.is_some(), status == TL_OK);
    handle.ok_or(status)
}

pub(crate) fn open_with(name: &str, options: Option<&Options>) -> Result<Box<WeightsHandle>, Status> {
    handle(|out| unsafe { tl_open(CString::new(fixture(name)).unwrap().as_ptr(), options, out) })
}

pub(crate) fn open(name: &str) -> Box<WeightsHandle> {
    open_with(name, None).unwrap()
}

#[allow(clippy::vec_box, reason = "a handle is a box")]
pub(crate) fn tensors(weights: &WeightsHandle) -> Vec<Box<TensorHandle>> {
    let at = |index| handle(|out| tl_weights_tensor_at(Some(weights), index, out)).unwrap();
    (0..tl_weights_count(Some(weights))).map(at).collect()
}

pub(crate) fn bytes<'t>(text: Text) -> &'t [u8] {
    unsafe { slice::from_raw_parts(text.data.cast(), text.len) }
}

pub(crate) fn read(tensor: &TensorHandle) -> Result<Vec<u8>, Status> {
    let mut buffer = vec![0u8; tl_tensor_byte_len(Some(tensor))];
    let status = unsafe { tl_tensor_read(Some(tensor), buffer.as_mut_ptr().cast(), buffer.len()) };
    if status == TL_OK { Ok(buffer) } else { Err(status) }
}

pub(crate) fn open_path(path: impl AsRef<std::path::Path>) -> Box<WeightsHandle> {
    handle(|out| unsafe { tl_open(c_path(path).as_ptr(), None, out) }).unwrap()
}

pub(crate) fn c_path(path: impl AsRef<std::path::Path>) -> CString {
    CString::new(path.as_ref().to_str().unwrap()).unwrap()
}

/// The handle that a call gives.
#[track_caller]
pub(crate) fn made<T>(call: impl FnOnce(Option<&mut MaybeUninit<Option<Box<T>>>>) -> Status) -> Box<T> {
    output(call).unwrap()
}

pub(crate) fn tensor(weights: &WeightsHandle, name: &CStr) -> Box<TensorHandle> {
    made(|out| unsafe { tl_weights_tensor(Some(weights), name.as_ptr(), out) })
}

pub(crate) fn name(tensor: &TensorHandle) -> String {
    str::from_utf8(bytes(tl_tensor_name(Some(tensor)))).unwrap().to_owned()
}

pub(crate) fn names(weights: &WeightsHandle) -> Vec<String> {
    tensors(weights).iter().map(|tensor| name(tensor)).collect()
}

pub(crate) fn shape(tensor: &TensorHandle) -> &[usize] {
    unsafe { slice::from_raw_parts(tl_tensor_shape(Some(tensor)), tl_tensor_rank(Some(tensor))) }
}

pub(crate) fn floats(tensor: &TensorHandle) -> Vec<f32> {
    read(tensor).unwrap().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

pub(crate) fn contents(weights: &WeightsHandle) -> std::collections::BTreeMap<String, Vec<u8>> {
    tensors(weights).iter().map(|tensor| (name(tensor), read(tensor).unwrap())).collect()
}

/// A tensor that is called "t".
pub(crate) fn lend(of: Type, data: &'static [u8], shape: &[usize]) -> Box<TensorHandle> {
    let (start, len, of) = (data.as_ptr().cast(), data.len(), MaybeUninit::new(of));
    made(|out| unsafe {
        tl_tensor_from_bytes(
            c"t".as_ptr(),
            of,
            shape.as_ptr(),
            shape.len(),
            start,
            len,
            None,
            std::ptr::null_mut(),
            out,
        )
    })
}

/// Any number as an enum, which C allows.
pub(crate) fn forged<E>(number: i32) -> MaybeUninit<E> {
    unsafe { std::mem::transmute_copy(&number) }
}

pub(crate) const OK: MaybeUninit<Status> = MaybeUninit::new(TL_OK);

pub(crate) fn fail(status: Status, message: &CStr) -> MaybeUninit<Status> {
    unsafe { tl_fail(MaybeUninit::new(status), message.as_ptr()) }
}

pub(crate) fn context<T>(value: &T) -> *mut std::ffi::c_void {
    (&raw const *value).cast_mut().cast()
}

#[track_caller]
pub(crate) fn assert_fails(status: Status, expected: Status, message: &str) {
    assert!(status == expected && last_error().contains(message), "{status:?}: {}", last_error());
}
