//! Describing a tensor, and its lazy views.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::LazyLock;

use tensor_loader::{DType, Tensor};

use crate::pointers::{Text, given, hand_out, string};
use crate::status::{Result, Status};

/// A named array. Making one, or a view of one, reads nothing.
#[derive(Debug)]
pub struct TensorHandle(pub(crate) Tensor);

pub(crate) fn held(handle: Option<&TensorHandle>) -> Result<&Tensor> {
    Ok(&given(handle, "tensor")?.0)
}

static DTYPE_NAMES: LazyLock<Vec<(DType, CString)>> = LazyLock::new(|| {
    DType::ALL.iter().map(|&dtype| (dtype, CString::new(dtype.name()).unwrap_or_default())).collect()
});

/// Frees a tensor. Its views, and DLPack tensors made from it, stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_free(tensor: Option<Box<TensorHandle>>) {
    drop(tensor);
}

/// Its name, in UTF-8.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_name(tensor: Option<&TensorHandle>) -> Text {
    Text::new(tensor.map_or("", |tensor| tensor.0.name()))
}

/// The type of its elements, by PyTorch's name, such as "bfloat16". Always valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_dtype(tensor: Option<&TensorHandle>) -> *const c_char {
    let found = tensor.and_then(|tensor| DTYPE_NAMES.iter().find(|(dtype, _)| *dtype == tensor.0.dtype()));
    found.map_or(ptr::null(), |(_, name)| name.as_ptr())
}

/// The number of axes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_rank(tensor: Option<&TensorHandle>) -> usize {
    tensor.map_or(0, |tensor| tensor.0.shape().len())
}

/// The length of each axis. Valid while the tensor lives.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_shape(tensor: Option<&TensorHandle>) -> *const usize {
    tensor.map_or(ptr::null(), |tensor| tensor.0.shape().as_ptr())
}

/// The size of its elements together, which is that of a buffer for it.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_byte_len(tensor: Option<&TensorHandle>) -> usize {
    tensor.map_or(0, |tensor| tensor.0.byte_len())
}

/// False for a tensor of PyTorch's `meta` device, which cannot be read.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_has_data(tensor: Option<&TensorHandle>) -> bool {
    tensor.is_some_and(|tensor| tensor.0.has_data())
}

/// How it is quantized, such as "Q4_K". Empty for a plain tensor.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_scheme(tensor: Option<&TensorHandle>) -> Text {
    Text::new(tensor.and_then(|tensor| tensor.0.scheme()).unwrap_or_default())
}

/// The part whose index along `axis` is at least `start` and less than `end`.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_narrow(
    tensor: Option<&TensorHandle>,
    axis: usize,
    start: usize,
    end: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(TensorHandle(held(tensor)?.narrow(axis, start..end)?)))
}

/// The same values in the type with this name, rounded as PyTorch rounds them. The codes of a quantized tensor do
/// not become floats: call tl_tensor_dequantize or tl_tensor_codes first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_cast(
    tensor: Option<&TensorHandle>,
    dtype: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(TensorHandle(held(tensor)?.cast(unsafe { string(dtype, "dtype") }?.parse()?)?)))
}

/// The real values of a quantized tensor, as float32. Any other tensor stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_dequantize(
    tensor: Option<&TensorHandle>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(TensorHandle(held(tensor)?.dequantized()?)))
}

/// The stored numbers of a quantized tensor as a plain one, for a runtime that applies the scales itself. Any other
/// tensor stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_codes(
    tensor: Option<&TensorHandle>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(TensorHandle(held(tensor)?.codes())))
}
