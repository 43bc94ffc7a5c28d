//! The lazy views of a tensor.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tensor_loader::Tensor;

use crate::pointers::{array, hand_out, string};
use crate::status::{Result, Status};
use crate::tensor::{TensorHandle, all_held, held};
use crate::types::{Type, dtype};

/// The part whose index along `axis` is at least `start` and less than `end`.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_narrow(
    tensor: Option<&TensorHandle>,
    axis: usize,
    start: usize,
    end: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(TensorHandle::from(held(tensor)?.narrow(axis, start..end)?)))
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
    hand_out(out, || Ok(TensorHandle::from(held(tensor)?.cast(unsafe { string(dtype, "dtype") }?.parse()?)?)))
}

/// The real values of a quantized tensor, as float32. Any other tensor stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_dequantize(
    tensor: Option<&TensorHandle>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(TensorHandle::from(held(tensor)?.dequantized()?)))
}

/// The stored numbers of a quantized tensor as a plain one, for a runtime that applies the scales itself. Any other
/// tensor stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_codes(
    tensor: Option<&TensorHandle>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(TensorHandle::from(held(tensor)?.codes())))
}

/// As tl_tensor_cast, with the type as an enum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_cast_to(
    tensor: Option<&TensorHandle>,
    to: MaybeUninit<Type>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(held(tensor)?.cast(unsafe { dtype(to) }?)?.into()))
}

/// The same elements with two axes swapped.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_transpose(
    tensor: Option<&TensorHandle>,
    first: usize,
    second: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(held(tensor)?.transpose(first, second)?.into()))
}

/// The same elements with their axes in another order: axis `i` of the result is axis `axes[i]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_permute(
    tensor: Option<&TensorHandle>,
    axes: *const usize,
    rank: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(held(tensor)?.permute(unsafe { array(axes, rank, "axes") }?)?.into()))
}

/// The same elements, in row-major order, under another shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_reshape(
    tensor: Option<&TensorHandle>,
    shape: *const usize,
    rank: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(held(tensor)?.reshape(unsafe { array(shape, rank, "shape") }?)?.into()))
}

/// The given positions along `axis`, in their order. Negative ones count from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_take(
    tensor: Option<&TensorHandle>,
    axis: usize,
    positions: *const i64,
    count: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(held(tensor)?.take(axis, unsafe { array(positions, count, "positions") }?)?.into()))
}

/// The same tensor under another name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_with_name(
    tensor: Option<&TensorHandle>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(held(tensor)?.with_name(unsafe { string(name, "name") }?).into()))
}

/// # Safety
///
/// As [`all_held`].
unsafe fn all_cloned(tensors: *const Option<&TensorHandle>, count: usize) -> Result<Vec<Tensor>> {
    // SAFETY: by this function's contract.
    Ok(unsafe { all_held(tensors, count) }?.into_iter().cloned().collect())
}

/// The tensors one after the other along `axis`, under the name of the first. They may be of different files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_concat(
    tensors: *const Option<&TensorHandle>,
    count: usize,
    axis: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(Tensor::concat(&unsafe { all_cloned(tensors, count) }?, axis)?.into()))
}

/// The tensors side by side along a new axis at position `axis`, under the name of the first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_stack(
    tensors: *const Option<&TensorHandle>,
    count: usize,
    axis: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(Tensor::stack(&unsafe { all_cloned(tensors, count) }?, axis)?.into()))
}
