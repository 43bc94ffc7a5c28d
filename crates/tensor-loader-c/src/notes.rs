//! What weights hold besides tensors: metadata, side files, skipped entries and notices.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use tensor_loader::{Map, Value};

use crate::pointers::{Text, array, at, buffer as bytes_at, given, put, string};
use crate::status::{Failure, Result, Status, guard};
use crate::weights::{WeightsHandle, opened};

/// Which field of a tl_value holds it.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
pub enum ValueKind {
    /// Python's None.
    TL_VALUE_NONE = 0,
    /// `integer`, which is 0 or 1.
    TL_VALUE_BOOL = 1,
    /// `integer`.
    TL_VALUE_INTEGER = 2,
    /// `text`: any other integer, in decimal, or beyond 32,768 bits in hexadecimal after "0x".
    TL_VALUE_BIG_INTEGER = 3,
    /// `real`.
    TL_VALUE_REAL = 4,
    /// `text`, in UTF-8.
    TL_VALUE_STRING = 5,
    /// `text`, which may be any bytes.
    TL_VALUE_BYTES = 6,
    /// `count` values, which tl_value_item gives.
    TL_VALUE_LIST = 7,
}

/// A value of the metadata, valid while its weights live. The fields that its kind does not name are zero.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the kinds describe the fields")]
pub struct ValueView {
    pub kind: ValueKind,
    pub integer: i64,
    pub real: f64,
    pub text: Text,
    pub count: usize,
    /// Private.
    pub items: *const c_void,
}

fn view(value: &Value) -> Result<ValueView> {
    use ValueKind::*;
    let none = ValueView {
        kind: TL_VALUE_NONE,
        integer: 0,
        real: 0.0,
        text: Text::new(""),
        count: 0,
        items: ptr::null(),
    };
    Ok(match value {
        Value::None => none,
        Value::Bool(value) => ValueView { kind: TL_VALUE_BOOL, integer: (*value).into(), ..none },
        Value::Int(value) => ValueView { kind: TL_VALUE_INTEGER, integer: *value, ..none },
        Value::BigInt(digits) => ValueView { kind: TL_VALUE_BIG_INTEGER, text: Text::new(digits), ..none },
        Value::Float(value) => ValueView { kind: TL_VALUE_REAL, real: *value, ..none },
        Value::Str(text) => ValueView { kind: TL_VALUE_STRING, text: Text::new(text), ..none },
        Value::Bytes(bytes) => ValueView { kind: TL_VALUE_BYTES, text: Text::new(bytes), ..none },
        Value::List(items) => {
            ValueView { kind: TL_VALUE_LIST, count: items.len(), items: items.as_ptr().cast(), ..none }
        }
        _ => return Err(Failure::new(Status::TL_UNSUPPORTED, "this kind of value has no form in C")),
    })
}

/// # Safety
///
/// `name` is null or a C string.
unsafe fn named<'m, T>(map: &'m Map<T>, name: *const c_char, what: &str) -> Result<&'m T> {
    // SAFETY: by this function's contract.
    let name = unsafe { string(name, "name") }?;
    map.get(name)
        .ok_or_else(|| Failure::new(Status::TL_NOT_FOUND, format_args!("there is no {what} {name:?}")))
}

/// The number of metadata values, such as an epoch or a GGUF file's settings.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_metadata_count(weights: Option<&WeightsHandle>) -> usize {
    weights.map_or(0, |handle| handle.weights.metadata().len())
}

/// The metadata value at `index`, and its name.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_metadata_at(
    weights: Option<&WeightsHandle>,
    index: usize,
    name: Option<&mut MaybeUninit<Text>>,
    value: Option<&mut MaybeUninit<ValueView>>,
) -> Status {
    guard(|| {
        let found = at(opened(weights)?.metadata().iter().nth(index), index)?;
        put(name, "name", Text::new(found.0))?;
        put(value, "value", view(found.1)?)
    })
}

/// The metadata value with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_metadata(
    weights: Option<&WeightsHandle>,
    name: *const c_char,
    value: Option<&mut MaybeUninit<ValueView>>,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        put(value, "value", view(unsafe { named(opened(weights)?.metadata(), name, "metadata value") }?)?)
    })
}

/// The value at `index` of a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_value_item(
    list: ValueView,
    index: usize,
    item: Option<&mut MaybeUninit<ValueView>>,
) -> Status {
    guard(|| {
        // SAFETY: `view` took these two from a slice of the weights, which are still alive.
        let items: &[Value] = unsafe { array(list.items.cast(), list.count, "items") }?;
        put(item, "item", view(at(items.get(index), index)?)?)
    })
}

/// The number of other files in the archive or folder, such as "config.json".
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_file_count(weights: Option<&WeightsHandle>) -> usize {
    weights.map_or(0, |handle| handle.weights.files().len())
}

/// The name and the size of the file at `index`.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_file_at(
    weights: Option<&WeightsHandle>,
    index: usize,
    name: Option<&mut MaybeUninit<Text>>,
    size: Option<&mut MaybeUninit<u64>>,
) -> Status {
    guard(|| {
        let found = at(opened(weights)?.files().iter().nth(index), index)?;
        put(name, "name", Text::new(found.0))?;
        put(size, "size", found.1.size())
    })
}

/// Writes the file at `index` into `buffer`. `len` must be its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_read_file(
    weights: Option<&WeightsHandle>,
    index: usize,
    buffer: *mut c_void,
    len: usize,
) -> Status {
    guard(|| {
        let (name, file) = at(opened(weights)?.files().iter().nth(index), index)?;
        let bytes = file.read()?;
        if bytes.len() != len {
            return Err(Failure::invalid(format_args!(
                "{name:?} has {} bytes, and the buffer {len}",
                bytes.len()
            )));
        }
        // SAFETY: by the header's rules.
        unsafe { bytes_at(buffer, len) }?.copy_from_slice(&bytes);
        Ok(())
    })
}

/// The number of entries that hold data but could not be given as tensors. Nothing else is left out.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_skipped_count(weights: Option<&WeightsHandle>) -> usize {
    weights.map_or(0, |handle| handle.weights.skipped().len())
}

/// The name of the skipped entry at `index`, and why it was skipped.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_skipped_at(
    weights: Option<&WeightsHandle>,
    index: usize,
    name: Option<&mut MaybeUninit<Text>>,
    reason: Option<&mut MaybeUninit<Text>>,
) -> Status {
    guard(|| {
        let skipped = at(opened(weights)?.skipped().get(index), index)?;
        put(name, "name", Text::new(skipped.name()))?;
        put(reason, "reason", Text::new(skipped.reason()))
    })
}

/// The number of notices: what opening and each step since have left out or changed.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_notice_count(weights: Option<&WeightsHandle>) -> usize {
    weights.map_or(0, |handle| handle.weights.notices().len())
}

/// The notice at `index`, as one line that is valid while the weights live. It is routine if it is just what the
/// step is for, such as a state dict's lack of the optimizer.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_notice_at(
    weights: Option<&WeightsHandle>,
    index: usize,
    text: Option<&mut MaybeUninit<Text>>,
    is_routine: Option<&mut MaybeUninit<bool>>,
) -> Status {
    guard(|| {
        let notice = at(opened(weights)?.notices().get(index), index)?;
        put(text, "text", Text::new(&given(weights, "weights")?.notices[index]))?;
        put(is_routine, "is_routine", notice.is_routine())
    })
}
