//! Settings for opening, which also hold for every read of what is opened.

use std::ffi::{c_char, c_void};

use tensor_loader::OpenOptions;

use crate::callback::observer;
use crate::pointers::{file_path, set, string};
use crate::status::{Failure, Result, Status, guard};

/// How to open weights, and how their tensors are read. It may be freed once they are open.
#[derive(Debug, Default)]
pub struct Options(pub(crate) OpenOptions);

fn change(options: Option<&mut Options>, change: impl FnOnce(OpenOptions) -> OpenOptions) -> Result {
    set(options.map(|options| &mut options.0), change)
}

pub(crate) fn or_default(options: Option<&Options>) -> OpenOptions {
    options.map(|options| options.0.clone()).unwrap_or_default()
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

/// Whether large reads of a file that is not in the system's cache go past that cache. On by default. Turn it
/// off to leave the cache filled for the next process.
#[unsafe(no_mangle)]
pub extern "C" fn tl_options_set_direct_io(options: Option<&mut Options>, direct: bool) -> Status {
    guard(|| change(options, |options| options.direct_io(direct)))
}

/// Once 64 MiB of inflated data is held in memory, puts more into unnamed files in this folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_options_set_scratch_folder(
    options: Option<&mut Options>,
    folder: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let folder = unsafe { file_path(folder, "folder") }?;
        change(options, |options| options.scratch_folder(folder))
    })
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
        // SAFETY: the caller vouches for the callback and its context.
        let observer = unsafe { observer(callback, context) }?;
        change(options, |options| options.on_progress(observer))
    })
}
