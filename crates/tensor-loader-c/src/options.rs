//! Settings for opening, which also hold for every read of what is opened.

use std::ffi::{c_char, c_void};
use std::mem;
use std::ops::ControlFlow;

use tensor_loader::OpenOptions;

use crate::pointers::{Context, given, string};
use crate::status::{Failure, Result, Status, guard};

/// How to open weights, and how their tensors are read. It may be freed once they are open.
#[derive(Debug, Default)]
pub struct Options(pub(crate) OpenOptions);

fn change(options: Option<&mut Options>, change: impl FnOnce(OpenOptions) -> OpenOptions) -> Result {
    let options = given(options, "options")?;
    options.0 = change(mem::take(&mut options.0));
    Ok(())
}

/// The default settings.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_new() -> Box<Options> {
    Box::default()
}

/// Frees options.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_free(options: Option<Box<Options>>) {
    drop(options);
}

/// The most threads that one read uses. 0, the default, means all cores.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_set_threads(options: Option<&mut Options>, threads: usize) -> Status {
    guard(|| change(options, |options| options.threads(threads)))
}

/// Whether files are read on demand and lent through maps, the default, or read whole into memory on opening.
/// A file must not be changed or cut while a tensor borrows from its map.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_set_mmap(options: Option<&mut Options>, mmap: bool) -> Status {
    guard(|| change(options, |options| options.mmap(mmap)))
}

/// Whether opening checks the CRC of every zip entry, which reads the whole file. Off by default.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_set_verify_checksums(options: Option<&mut Options>, verify: bool) -> Status {
    guard(|| change(options, |options| options.verify_checksums(verify)))
}

/// Whether a read that copies a whole zip entry checks its CRC, in the same pass. On by default.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_set_verify_reads(options: Option<&mut Options>, verify: bool) -> Status {
    guard(|| change(options, |options| options.verify_reads(verify)))
}

/// Declares that a setting of a quantizer or of an adapter does not change the weights. Dequantizing and
/// merging refuse each setting that they do not know, by the name to give here. Call it once for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_options_vouch_for(
    options: Option<&mut Options>,
    setting: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let setting = unsafe { string(setting, "setting") }?;
        change(options, |options| options.vouch_for(setting))
    })
}

/// Replaces the default of the limit with this name, such as "expansion".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_options_set_limit(
    options: Option<&mut Options>,
    name: *const c_char,
    value: u64,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let name = unsafe { string(name, "name") }?;
        let limit = name.parse().map_err(Failure::invalid)?;
        change(options, |options| options.limit(limit, value))
    })
}

/// Calls `callback` every few megabytes of a read, from any thread and from several at once. If it returns
/// false, the read ends with TL_CANCELLED. `context` may be NULL, and must outlive the last read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_options_set_progress(
    options: Option<&mut Options>,
    callback: Option<unsafe extern "C" fn(context: *mut c_void, done: u64, total: u64) -> bool>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        let (callback, context) = (given(callback, "callback")?, Context::new(context));
        change(options, |options| {
            options.on_progress(move |progress| {
                // SAFETY: the caller vouches for the callback and its context.
                let goes_on = unsafe { callback(context.get(), progress.done(), progress.total()) };
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })
        })
    })
}
