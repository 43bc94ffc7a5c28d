//! Making and describing a tensor.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use tensor_loader::Tensor;

use crate::callback::Loan;
use crate::pointers::{Text, array, at, given, hand_out, string};
use crate::status::{Result, Status, guard_or};
use crate::types::{BlockType, Type, dtype, name_of};

/// A named array. Making one, or a view of one, reads nothing.
#[derive(Debug)]
pub struct TensorHandle {
    tensor: Tensor,
    /// The path of its file, once that was asked for.
    pub(crate) file: OnceLock<CString>,
}

impl From<Tensor> for TensorHandle {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, file: OnceLock::new() }
    }
}

pub(crate) fn held(handle: Option<&TensorHandle>) -> Result<&Tensor> {
    Ok(&given(handle, "tensor")?.tensor)
}

/// # Safety
///
/// `handles` is null or leads to `count` of them.
pub(crate) unsafe fn all_held(handles: *const Option<&TensorHandle>, count: usize) -> Result<Vec<&Tensor>> {
    // SAFETY: by this function's contract.
    unsafe { array(handles, count, "tensors") }?.iter().map(|handle| held(*handle)).collect()
}

/// Frees a tensor. Its views, and DLPack tensors made from it, stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_free(tensor: Option<Box<TensorHandle>>) {
    drop(tensor);
}

/// Its name, in UTF-8.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_name(tensor: Option<&TensorHandle>) -> Text {
    Text::new(tensor.map_or("", |handle| handle.tensor.name()))
}

/// The type of its elements, by PyTorch's name, such as "bfloat16". Always valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_dtype(tensor: Option<&TensorHandle>) -> *const c_char {
    tensor.map_or(ptr::null(), |handle| name_of(handle.tensor.dtype()))
}

/// The same as an enum. A quantized tensor has the type of its codes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_type(tensor: Option<&TensorHandle>) -> Type {
    Type::of(tensor.map(|handle| handle.tensor.dtype()))
}

/// The number of axes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_rank(tensor: Option<&TensorHandle>) -> usize {
    tensor.map_or(0, |handle| handle.tensor.shape().len())
}

/// The length of each axis. Valid while the tensor lives.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_shape(tensor: Option<&TensorHandle>) -> *const usize {
    tensor.map_or(ptr::null(), |handle| handle.tensor.shape().as_ptr())
}

/// The size of its elements together, which is that of a buffer for it. SIZE_MAX if a 32-bit machine cannot count it.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_byte_len(tensor: Option<&TensorHandle>) -> usize {
    tensor.map_or(0, |handle| handle.tensor.byte_len())
}

/// As tl_tensor_byte_len, and exact on every machine.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_byte_len_u64(tensor: Option<&TensorHandle>) -> u64 {
    tensor.map_or(0, |handle| handle.tensor.byte_len_u64())
}

/// False for a tensor of PyTorch's `meta` device, which cannot be read.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_has_data(tensor: Option<&TensorHandle>) -> bool {
    tensor.is_some_and(|handle| handle.tensor.has_data())
}

/// How it is quantized, such as "Q4_K". Empty for a plain tensor.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_scheme(tensor: Option<&TensorHandle>) -> Text {
    Text::new(guard_or("", || tensor?.tensor.scheme()))
}

/// Its type in ggml, if its bytes are blocks of GGUF. Its own type is then TL_TYPE_UINT8, and its last axis
/// counts bytes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_block_type(tensor: Option<&TensorHandle>) -> BlockType {
    guard_or(BlockType::TL_BLOCK_NONE, || BlockType::named(tensor?.tensor.scheme()?))
}

/// Whether its bytes are blocks of a big-endian GGUF file, whose scales ggml's kernels would misread.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_has_big_endian_blocks(tensor: Option<&TensorHandle>) -> bool {
    guard_or(false, || Some(tensor?.tensor.has_big_endian_blocks()))
}

/// The number of arrays that a sparse tensor is stored as, or of those that the codes of a quantized one need.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_part_count(tensor: Option<&TensorHandle>) -> usize {
    guard_or(0, || Some(tensor?.tensor.parts().len()))
}

/// The one of those at `index`. The end of its name says what it is, such as "indices" or "scale".
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_part_at(
    tensor: Option<&TensorHandle>,
    index: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || at(held(tensor)?.parts().into_iter().nth(index), index).map(TensorHandle::from))
}

/// A tensor over row-major, little-endian bytes of the caller's, without a copy. They are lent as to
/// tl_open_bytes, and `len` must fit the type and the shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_from_bytes(
    name: *const c_char,
    of: MaybeUninit<Type>,
    shape: *const usize,
    rank: usize,
    data: *const c_void,
    len: usize,
    release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    let loan = unsafe { Loan::new(data, len, release, context) };
    hand_out(out, || {
        // SAFETY: by the header's rules.
        let (name, dtype, shape) =
            unsafe { (string(name, "name")?, dtype(of)?, array(shape, rank, "shape")?) };
        Ok(Tensor::from_bytes(name, dtype, loan?, shape)?.into())
    })
}
