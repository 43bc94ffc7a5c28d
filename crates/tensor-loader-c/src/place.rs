//! Where a tensor's bytes are, and which tensors have the same.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use tensor_loader::{StoredBytes, Tensor, ties};

use crate::pointers::{c_path, given, put, put_all};
use crate::status::{Failure, Result, Status, guard};
use crate::tensor::{TensorHandle, all_held, held};
use crate::weights::{WeightsHandle, opened};

/// A tensor's bytes as they are stored, valid while the tensor lives.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    /// Its first element, at any alignment.
    pub data: *const c_void,
    /// The bytes from there to the end of its last.
    pub len: usize,
    /// The stride of each axis, in elements.
    pub strides: *const usize,
    /// Whether each number has its most significant byte first.
    pub is_big_endian: bool,
    /// Whether the values are the complex conjugates of what is stored.
    pub is_conjugated: bool,
    /// Whether the values are the negatives of what is stored.
    pub is_negated: bool,
}

/// The part of a file that holds a tensor's elements, row-major and little-endian.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The file, which for a folder is one of its shards. Valid while the tensor lives. In a store or at a URL it
    /// is what messages call the file. NULL after tl_open_bytes and tl_open_source.
    pub path: *const c_char,
    /// Where the part begins.
    pub offset: u64,
    /// The tensor's byte length.
    pub len: u64,
}

fn not_in_place(tensor: &Tensor, cause: &str) -> Failure {
    if !tensor.has_data() {
        return Failure::new(Status::TL_NO_DATA, format_args!("tensor {:?} has no data", tensor.name()));
    }
    Failure::new(Status::TL_NOT_IN_PLACE, format_args!("tensor {:?} {cause}", tensor.name()))
}

fn stored(tensor: &Tensor) -> Result<StoredBytes<'_>> {
    tensor.stored()?.ok_or_else(|| not_in_place(tensor, "is computed when it is read"))
}

/// Its stored bytes, if they are those that a read gives.
fn values_in_place(tensor: &Tensor) -> Result<&[u8]> {
    if !tensor.is_contiguous() {
        return Err(not_in_place(tensor, "is not stored in row-major order"));
    }
    let stored = stored(tensor)?;
    if stored.is_big_endian() || stored.is_conjugated() || stored.is_negated() {
        return Err(not_in_place(tensor, "is stored big-endian, conjugated or negated"));
    }
    Ok(stored.bytes())
}

/// Points to the bytes that tl_tensor_read would give, where they lie in the mapped file or the caller's memory.
/// They may have any alignment, are valid while the tensor lives, and must not be written. TL_NOT_IN_PLACE if they
/// would have to be converted or gathered. A storage that is deflated, or in a source, a store or at a URL, is
/// first brought into memory whole, and kept there. No checksum is checked.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_borrow(
    tensor: Option<&TensorHandle>,
    data: Option<&mut MaybeUninit<*const c_void>>,
) -> Status {
    guard(|| {
        let (data, tensor) = (given(data, "data")?.write(ptr::null()), held(tensor)?);
        *data = values_in_place(tensor)?.as_ptr().cast();
        Ok(())
    })
}

/// As tl_tensor_borrow for any layout, for a runtime that handles strides itself. TL_NOT_IN_PLACE if the tensor is
/// computed when it is read.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_stored(
    tensor: Option<&TensorHandle>,
    out: Option<&mut MaybeUninit<Stored>>,
) -> Status {
    guard(|| {
        let (out, stored) = (given(out, "out")?, stored(held(tensor)?)?);
        out.write(Stored {
            data: stored.bytes().as_ptr().cast(),
            len: stored.bytes().len(),
            strides: stored.strides().as_ptr(),
            is_big_endian: stored.is_big_endian(),
            is_conjugated: stored.is_conjugated(),
            is_negated: stored.is_negated(),
        });
        Ok(())
    })
}

/// Where the bytes that tl_tensor_read would give lie in its file, for a runtime that maps or transfers them itself.
/// TL_NOT_IN_PLACE if tl_tensor_borrow gives that, or if they are compressed or encoded as text.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_location(
    tensor: Option<&TensorHandle>,
    out: Option<&mut MaybeUninit<Location>>,
) -> Status {
    guard(|| {
        let (file, tensor) = (&given(tensor, "tensor")?.file, held(tensor)?);
        let location =
            tensor.location()?.ok_or_else(|| not_in_place(tensor, "does not lie in a file as it is"))?;
        if !location.holds_values() {
            return Err(not_in_place(tensor, "is stored strided, big-endian, conjugated or negated"));
        }
        let path = location.file().map_or(ptr::null(), |path| file.get_or_init(|| c_path(path)).as_ptr());
        let range = location.range();
        put(out, "out", Location { path, offset: range.start, len: range.end - range.start })
    })
}

/// Writes into `firsts`, for each tensor, the position of the first one that it is tied to, or else its own.
/// Tied tensors are the same view of the same bytes, also after the same steps on each: load one of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_ties(
    tensors: *const Option<&TensorHandle>,
    count: usize,
    firsts: *mut usize,
) -> Status {
    // SAFETY: by the header's rules.
    guard(|| unsafe { put_all(firsts, &ties(all_held(tensors, count)?), "firsts") })
}

/// As tl_ties, for all tensors in the order of tl_weights_tensor_at. `count` must be their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_ties(
    weights: Option<&WeightsHandle>,
    firsts: *mut usize,
    count: usize,
) -> Status {
    guard(|| {
        let tensors = Vec::from_iter(opened(weights)?);
        if tensors.len() != count {
            return Err(Failure::invalid(format_args!("there are {} tensors, not {count}", tensors.len())));
        }
        // SAFETY: by the header's rules.
        unsafe { put_all(firsts, &ties(&tensors), "firsts") }
    })
}
