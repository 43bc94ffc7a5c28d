//! Settings for saving.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tensor_loader::{SaveFormat, SaveOptions, Value};

use crate::callback::observer;
use crate::pointers::{meaning, set, string};
use crate::status::{Result, Status, guard};

/// A format that can be written.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
pub enum FormatCode {
    /// ".safetensors".
    TL_FORMAT_SAFETENSORS = 1,
    /// ".pt", ".pth", ".bin" and ".ckpt".
    TL_FORMAT_PYTORCH = 2,
    /// ".npz".
    TL_FORMAT_NPZ = 3,
    /// ".npy": one tensor, without its name.
    TL_FORMAT_NPY = 4,
    /// ".gguf". A model's folder becomes a model that llama.cpp runs.
    TL_FORMAT_GGUF = 5,
}

const FORMATS: &[(FormatCode, SaveFormat)] = &[
    (FormatCode::TL_FORMAT_SAFETENSORS, SaveFormat::Safetensors),
    (FormatCode::TL_FORMAT_PYTORCH, SaveFormat::PyTorch),
    (FormatCode::TL_FORMAT_NPZ, SaveFormat::Npz),
    (FormatCode::TL_FORMAT_NPY, SaveFormat::Npy),
    (FormatCode::TL_FORMAT_GGUF, SaveFormat::Gguf),
];

/// How to save a model.
#[derive(Debug, Default)]
pub struct SaveSettings(SaveOptions);

fn change(options: Option<&mut SaveSettings>, change: impl FnOnce(SaveOptions) -> SaveOptions) -> Result {
    set(options.map(|options| &mut options.0), change)
}

pub(crate) fn or_default(options: Option<&SaveSettings>) -> SaveOptions {
    options.map(|options| options.0.clone()).unwrap_or_default()
}

/// The default settings.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_new() -> Box<SaveSettings> {
    Box::default()
}

/// Frees options.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_free(options: Option<Box<SaveSettings>>) {
    drop(options);
}

/// Whether to replace what is at the target, with its shards and their index. Off by default.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_set_overwrite(
    options: Option<&mut SaveSettings>,
    overwrite: bool,
) -> Status {
    guard(|| change(options, |options| options.overwrite(overwrite)))
}

/// Whether to deflate an npz. Saving refuses it for the other formats.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_set_compress(options: Option<&mut SaveSettings>, compress: bool) -> Status {
    guard(|| change(options, |options| options.compress(compress)))
}

/// Splits the tensors into files of at most this many bytes of data, named as transformers names them.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_set_max_shard_size(
    options: Option<&mut SaveSettings>,
    bytes: u64,
) -> Status {
    guard(|| change(options, |options| options.max_shard_size(bytes)))
}

/// Whether to write the bare codes of quantized tensors whose scales the target would lack. By default that
/// is refused.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_set_keep_integers(
    options: Option<&mut SaveSettings>,
    keep: bool,
) -> Status {
    guard(|| change(options, |options| options.keep_integers(keep)))
}

/// Whether to leave out skipped entries, tensors without data, and those of a type that the format lacks. By
/// default each is refused.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_set_skip_unsupported(
    options: Option<&mut SaveSettings>,
    skip: bool,
) -> Status {
    guard(|| change(options, |options| options.skip_unsupported(skip)))
}

/// As tl_options_set_threads.
#[unsafe(no_mangle)]
pub extern "C" fn tl_save_options_set_threads(options: Option<&mut SaveSettings>, threads: usize) -> Status {
    guard(|| change(options, |options| options.threads(threads)))
}

/// As tl_options_set_progress. A save that is cancelled leaves the old files whole, and nothing new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_save_options_set_progress(
    options: Option<&mut SaveSettings>,
    callback: Option<unsafe extern "C" fn(context: *mut c_void, done: u64, total: u64) -> bool>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        // SAFETY: the caller vouches for the callback and its context.
        let observer = unsafe { observer(callback, context) }?;
        change(options, |options| options.on_progress(observer))
    })
}

/// Chooses the format, in place of the extension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_save_options_set_format(
    options: Option<&mut SaveSettings>,
    format: MaybeUninit<FormatCode>,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let format = unsafe { meaning(FORMATS, format, "tl_format") }?;
        change(options, |options| options.format(format))
    })
}

/// Adds a string to the metadata, or replaces the value of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_save_options_set_metadata(
    options: Option<&mut SaveSettings>,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let (name, value) = unsafe { (string(name, "name")?, string(value, "value")?) };
        change(options, |options| options.metadata(name, Value::Str(value.to_owned())))
    })
}
