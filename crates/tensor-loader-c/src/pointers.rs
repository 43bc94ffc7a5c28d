//! What C passes in, and what it gets back. A pointer to one value is an `Option` of a reference.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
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

/// # Safety
///
/// As [`c_string`].
pub(crate) unsafe fn optional_string<'s>(pointer: *const c_char, name: &str) -> Result<Option<&'s str>> {
    // SAFETY: by this function's contract.
    (!pointer.is_null()).then(|| unsafe { string(pointer, name) }).transpose()
}

/// # Safety
///
/// As [`c_string`].
pub(crate) unsafe fn file_path<'s>(pointer: *const c_char, name: &str) -> Result<&'s Path> {
    #[cfg(unix)]
    let path: &std::ffi::OsStr =
        // SAFETY: by this function's contract.
        std::os::unix::ffi::OsStrExt::from_bytes(unsafe { c_string(pointer, name) }?.to_bytes());
    #[cfg(not(unix))]
    // SAFETY: by this function's contract.
    let path = unsafe { string(pointer, name) }?;
    Ok(Path::new(path))
}

/// A path as [`file_path`] would take it back.
pub(crate) fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default()
}

/// An enum from C may hold any number, which no enum of Rust may. cbindgen prints `MaybeUninit<E>` as `E`.
///
/// # Safety
///
/// `value` holds some number.
pub(crate) unsafe fn number<E>(value: &MaybeUninit<E>) -> c_int {
    const { assert!(size_of::<E>() == size_of::<c_int>()) };
    // SAFETY: by this function's contract, and `E` is an enum as C lays it out.
    unsafe { value.as_ptr().cast::<c_int>().read() }
}

/// What an enum from C stands for.
///
/// # Safety
///
/// As [`number`].
pub(crate) unsafe fn meaning<E: Copy, T: Copy>(
    table: &[(E, T)],
    value: MaybeUninit<E>,
    name: &str,
) -> Result<T> {
    // SAFETY: by this function's contract.
    let wanted = unsafe { number(&value) };
    // SAFETY: a variant is a number.
    let found = table.iter().find(|(variant, _)| unsafe { number(&MaybeUninit::new(*variant)) } == wanted);
    found.map(|row| row.1).ok_or_else(|| Failure::invalid(format_args!("{wanted} is no {name}")))
}

/// The body of a function that changes a setting.
pub(crate) fn set<T: Default>(settings: Option<&mut T>, change: impl FnOnce(T) -> T) -> Result {
    let settings = given(settings, "options")?;
    *settings = change(std::mem::take(settings));
    Ok(())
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

/// Writes `values` into the caller's array, which need not be initialized.
///
/// # Safety
///
/// `pointer` is null or has room for all of them.
pub(crate) unsafe fn put_all<T: Copy>(pointer: *mut T, values: &[T], name: &str) -> Result {
    if has_items(pointer, values.len(), name)? {
        // SAFETY: by this function's contract.
        unsafe { pointer.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }
    Ok(())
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
