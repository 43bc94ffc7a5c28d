//! What C passes in, and what it gets back. A pointer to one value is an `Option` of a reference.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::slice;

use crate::status::{Failure, Result, Status, guard};

/// Text from a file, valid while the handle that gave it lives. It is not followed by a zero, and may hold
/// one: print it with "%.*s".
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Text {
    /// Never NULL.
    pub data: *const c_char,
    /// In bytes.
    pub len: usize,
}

impl Text {
    pub(crate) fn new(text: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        let bytes = text.as_ref();
        Self { data: if bytes.is_empty() { c"".as_ptr() } else { bytes.as_ptr().cast() }, len: bytes.len() }
    }
}

/// A pointer that is only handed back to a callback.
#[derive(Clone, Copy)]
pub(crate) struct Context(*mut c_void);

// SAFETY: the functions that take one say from which threads its callback is called.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub(crate) fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub(crate) fn get(self) -> *mut c_void {
        self.0
    }
}

pub(crate) fn given<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::invalid(format_args!("{name} is NULL")))
}

pub(crate) fn put<T>(out: Option<&mut MaybeUninit<T>>, name: &str, value: T) -> Result {
    given(out, name)?.write(value);
    Ok(())
}

/// The body of a function that gives a new handle.
pub(crate) fn hand_out<T>(
    out: Option<&mut MaybeUninit<Option<Box<T>>>>,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    guard(|| {
        let out = given(out, "out")?.write(None);
        *out = Some(Box::new(make()?));
        Ok(())
    })
}

pub(crate) fn at<T>(item: Option<T>, index: usize) -> Result<T> {
    item.ok_or_else(|| Failure::invalid(format_args!("the index {index} is too large")))
}

/// # Safety
///
/// `pointer` is null or a C string.
pub(crate) unsafe fn c_string<'s>(pointer: *const c_char, name: &str) -> Result<&'s CStr> {
    // SAFETY: by this function's contract.
    given((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)
}

/// # Safety
///
/// As [`c_string`].
pub(crate) unsafe fn string<'s>(pointer: *const c_char, name: &str) -> Result<&'s str> {
    // SAFETY: by this function's contract.
    let text = unsafe { c_string(pointer, name) }?;
    text.to_str().map_err(|_| Failure::invalid(format_args!("{name} is not UTF-8")))
}

/// Whether there is anything to point to.
fn has_items<T>(pointer: *const T, len: usize, name: &str) -> Result<bool> {
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::invalid(format_args!("{name} cannot have a length of {len}")));
    }
    given((len == 0 || !pointer.is_null()).then_some(len > 0), name)
}

/// # Safety
///
/// `pointer` is null or leads to `len` items.
pub(crate) unsafe fn array<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: by this function's contract.
    Ok(if has_items(pointer, len, name)? { unsafe { slice::from_raw_parts(pointer, len) } } else { &[] })
}

/// # Safety
///
/// `pointer` is null or leads to `len` bytes that nothing else uses meanwhile.
pub(crate) unsafe fn buffer<'b>(pointer: *mut c_void, len: usize) -> Result<&'b mut [u8]> {
    let pointer = pointer.cast::<u8>();
    Ok(if has_items(pointer, len, "buffer")? {
        // SAFETY: by this function's contract. Foreign memory counts as initialized, whatever it holds.
        unsafe { slice::from_raw_parts_mut(pointer, len) }
    } else {
        &mut []
    })
}
