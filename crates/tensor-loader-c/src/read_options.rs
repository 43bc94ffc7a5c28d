//! Settings for one read or one stream.

use std::ffi::c_void;

use tensor_loader::ReadOptions;

use crate::callback::observer;
use crate::pointers::set;
use crate::status::{Result, Status, guard};

/// How one call reads. What is not set here comes from the tl_options of its tensors.
#[derive(Debug, Default)]
pub struct ReadSettings(ReadOptions);

fn change(options: Option<&mut ReadSettings>, change: impl FnOnce(ReadOptions) -> ReadOptions) -> Result {
    set(options.map(|options| &mut options.0), change)
}

pub(crate) fn or_default(options: Option<&ReadSettings>) -> ReadOptions {
    options.map(|options| options.0.clone()).unwrap_or_default()
}

/// The default settings.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_new() -> Box<ReadSettings> {
    Box::default()
}

/// Frees options.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_free(options: Option<Box<ReadSettings>>) {
    drop(options);
}

/// As tl_options_set_threads.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_set_threads(options: Option<&mut ReadSettings>, threads: usize) -> Status {
    guard(|| change(options, |options| options.threads(threads)))
}

/// As tl_options_set_direct_io.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_set_direct_io(options: Option<&mut ReadSettings>, direct: bool) -> Status {
    guard(|| change(options, |options| options.direct_io(direct)))
}

/// The most that the library's own buffers of a stream take together. 64 MiB by default.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_set_buffer_bytes(
    options: Option<&mut ReadSettings>,
    bytes: usize,
) -> Status {
    guard(|| change(options, |options| options.buffer_bytes(bytes)))
}

/// The most that is asked of a disk or a source at a time. 128 MiB by default.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_set_in_flight_bytes(
    options: Option<&mut ReadSettings>,
    bytes: usize,
) -> Status {
    guard(|| change(options, |options| options.in_flight_bytes(bytes)))
}

/// Whether a stream gives the tensors in the caller's order, and not in that of their files. Off by default.
#[unsafe(no_mangle)]
pub extern "C" fn tl_read_options_set_keep_order(options: Option<&mut ReadSettings>, keep: bool) -> Status {
    guard(|| change(options, |options| options.keep_order(keep)))
}

/// As tl_options_set_progress. The total is that of the whole call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_read_options_set_progress(
    options: Option<&mut ReadSettings>,
    callback: Option<unsafe extern "C" fn(context: *mut c_void, done: u64, total: u64) -> bool>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        // SAFETY: the caller vouches for the callback and its context.
        let observer = unsafe { observer(callback, context) }?;
        change(options, |options| options.on_progress(observer))
    })
}
