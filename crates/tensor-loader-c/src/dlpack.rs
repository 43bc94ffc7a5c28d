//! Handing a tensor to another library.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ops::DerefMut;
use std::ptr;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, OpaqueContext};
use tensor_loader::ReadOptions;

use crate::pointers::given;
use crate::status::{Failure, Result, Status, guard};
use crate::tensor::{TensorHandle, held};

/// Gives a row-major DLPack tensor on the CPU, which its new owner frees by its `deleter`.
///
/// With `writable`, it has memory of its own. Without, it is the file's own bytes where their layout allows,
/// and then carries DLPACK_FLAG_BITMASK_READ_ONLY: writing to those crashes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_to_dlpack(
    tensor: Option<&TensorHandle>,
    writable: bool,
    out: Option<&mut MaybeUninit<*mut DLManagedTensorVersioned>>,
) -> Status {
    guard(|| {
        let out = given(out, "out")?.write(ptr::null_mut());
        let tensor = Box::new(held(tensor)?.clone());
        let Some((code, bits, lanes)) = tensor.dtype().dlpack() else {
            let message = format!("tensor {:?}: DLPack has no type for {}", tensor.name(), tensor.dtype());
            return Err(Failure::new(Status::TL_WRONG_TYPE, message));
        };
        let (dtype, shape) =
            (DLDataType { code: DLDataTypeCode(code), bits, lanes }, tensor.shape().to_vec());
        let is_aligned = |bytes: &Cow<'_, [u8]>| bytes.as_ptr().addr().is_multiple_of(tensor.dtype().size());
        *out = match (!writable).then(|| tensor.bytes()).transpose()?.filter(is_aligned) {
            Some(Cow::Borrowed(bytes)) => {
                let data = bytes.as_ptr().cast_mut();
                // SAFETY: a tensor keeps the bytes that it lends alive and in place.
                unsafe { export(tensor, data, dtype, &shape, DlpackFlags::READ_ONLY) }?
            }
            Some(Cow::Owned(bytes)) => give(bytes, dtype, &shape)?,
            None => give(ReadOptions::new().load_owned([&*tensor])?.remove(0), dtype, &shape)?,
        };
        Ok(())
    })
}

/// Hands over the elements of a tensor of this type and shape, which nobody else has.
fn give(
    bytes: impl DerefMut<Target = [u8]> + Send + 'static,
    dtype: DLDataType,
    shape: &[usize],
) -> Result<*mut DLManagedTensorVersioned> {
    let mut bytes = Box::new(bytes);
    let data = bytes.as_mut_ptr();
    // SAFETY: the box keeps the bytes alive and in place, for this consumer alone.
    unsafe { export(bytes, data, dtype, shape, DlpackFlags::IS_COPIED) }
}

/// # Safety
///
/// `owner` keeps as many bytes at `data` as `dtype` and `shape` say, and `flags` are true of them.
unsafe fn export(
    owner: impl OpaqueContext,
    data: *mut u8,
    dtype: DLDataType,
    shape: &[usize],
    flags: DlpackFlags,
) -> Result<*mut DLManagedTensorVersioned> {
    let mut tensor = Dynamic::compact(shape).prepare_as().map_err(Failure::invalid)?.initialize(owner);
    // DLPack asks for no address where there are no elements.
    let data = if shape.contains(&0) { ptr::null_mut() } else { data.cast() };
    tensor.set_data(data).set_dtype(dtype).set_device(DLDevice::CPU);
    // SAFETY: by this function's contract.
    Ok(unsafe {
        tensor.set_flags_unchecked(flags);
        tensor.finish()
    }
    .into_raw())
}
