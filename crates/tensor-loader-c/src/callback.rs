//! The caller's functions and what they own, as Rust's closures and values.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::ptr::NonNull;

use tensor_loader::Progress;

use crate::pointers::{Text, array, c_string, given, number};
use crate::status::{Failure, Result, Status};

/// A pointer that is only handed back to callbacks, the last of which may be one that releases it.
pub(crate) struct Context {
    pointer: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the functions that take one say from which threads its callbacks are called.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// # Safety
    ///
    /// `release` may be called once with `pointer`, on any thread.
    pub(crate) unsafe fn owned(
        pointer: *mut c_void,
        release: Option<unsafe extern "C" fn(*mut c_void)>,
    ) -> Self {
        Self { pointer, release }
    }

    fn borrowed(pointer: *mut c_void) -> Self {
        Self { pointer, release: None }
    }

    pub(crate) fn get(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: by the contract of `owned`.
            unsafe { release(self.pointer) }
        }
    }
}

/// Bytes of the caller's, which go back when this is dropped.
pub(crate) struct Loan {
    /// No reference, since a function that is given one may not free what it points to, as a failed opening does.
    bytes: NonNull<[u8]>,
    _owner: Context,
}

// SAFETY: the bytes are only read.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Loan {
    /// Releases at once if it fails.
    ///
    /// # Safety
    ///
    /// As [`Context::owned`], and until then `data` is null or leads to `len` bytes that do not change.
    pub(crate) unsafe fn new(
        data: *const c_void,
        len: usize,
        release: Option<unsafe extern "C" fn(*mut c_void)>,
        context: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: by this function's contract.
        let owner = unsafe { Context::owned(context, release) };
        // SAFETY: by this function's contract. The reference ends with this statement.
        Ok(Self { bytes: unsafe { array::<u8>(data.cast(), len, "data") }?.into(), _owner: owner })
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes stay unchanged until this loan is dropped, which the borrow of it rules out.
        unsafe { self.bytes.as_ref() }
    }
}

thread_local! {
    /// What the running callback gave to `tl_fail`.
    static REASON: Cell<Option<String>> = const { Cell::new(None) };
}

fn replace_reason(reason: Option<String>) -> Option<String> {
    // The slot is gone if a destructor of this thread is calling.
    REASON.try_with(|slot| slot.replace(reason)).ok().flatten()
}

/// Says why a callback fails, and gives `status` back for it to return. Call it on the callback's own thread.
/// `message` is copied, and may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_fail(status: MaybeUninit<Status>, message: *const c_char) -> MaybeUninit<Status> {
    // SAFETY: by the header's rules.
    replace_reason(
        unsafe { c_string(message, "message") }.ok().map(|text| text.to_string_lossy().into_owned()),
    );
    status
}

/// Runs a callback that has a status.
///
/// # Safety
///
/// `call` gives some number.
pub(crate) unsafe fn answer(who: &str, call: impl FnOnce() -> MaybeUninit<Status>) -> Result {
    // A callback may call the library, and so run within another.
    let outer_reason = replace_reason(None);
    let status = call();
    let reason = replace_reason(outer_reason);
    // SAFETY: by this function's contract.
    let code = unsafe { number(&status) };
    let status = match code {
        0 => return Ok(()),
        // SAFETY: each of these numbers is a variant.
        _ if (1..=Status::LAST as c_int).contains(&code) => unsafe { status.assume_init() },
        _ => return Err(Failure::invalid(format_args!("{who} gave {code}, which is no tl_status"))),
    };
    Err(Failure::new(status, reason.unwrap_or_else(|| format!("{who} gave {status:?}"))))
}

/// Lends `name` with a zero behind it, so that C's functions for strings take it.
pub(crate) fn with_name<T>(name: &str, call: impl FnOnce(Text) -> T) -> T {
    let terminated = [name, "\0"].concat();
    call(Text { data: terminated.as_ptr().cast(), len: name.len() })
}

/// # Safety
///
/// `callback` may be called with `context` whenever the closure is.
pub(crate) unsafe fn name_test(
    callback: Option<unsafe extern "C" fn(*mut c_void, Text) -> bool>,
    context: *mut c_void,
    parameter: &'static str,
) -> Result<impl Fn(&str) -> bool + Send + Sync + 'static> {
    let (callback, context) = (given(callback, parameter)?, Context::borrowed(context));
    // SAFETY: by this function's contract.
    Ok(move |name: &str| with_name(name, |name| unsafe { callback(context.get(), name) }))
}

/// # Safety
///
/// As [`name_test`].
pub(crate) unsafe fn observer(
    callback: Option<unsafe extern "C" fn(*mut c_void, u64, u64) -> bool>,
    context: *mut c_void,
) -> Result<impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static> {
    let (callback, context) = (given(callback, "callback")?, Context::borrowed(context));
    Ok(move |progress: Progress| {
        // SAFETY: by this function's contract.
        let goes_on = unsafe { callback(context.get(), progress.done(), progress.total()) };
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })
}
