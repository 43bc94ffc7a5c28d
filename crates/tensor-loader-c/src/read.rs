//! Reading tensors, as row-major and little-endian bytes.

use std::ffi::c_void;

use tensor_loader::ReadOptions;

use crate::pointers::{array, buffer as bytes_at, given};
use crate::status::{Failure, Result, Status, guard};
use crate::tensor::{TensorHandle, held};

/// A tensor, and where its bytes go.
#[repr(C)]
#[derive(Debug)]
pub struct Target<'t> {
    /// What to read.
    pub tensor: Option<&'t TensorHandle>,
    /// At any alignment. May be NULL if `len` is 0.
    pub buffer: *mut c_void,
    /// Must be the tensor's byte length.
    pub len: usize,
}

/// A piece of a streamed tensor, valid until the callback returns.
#[repr(C)]
#[derive(Debug)]
pub struct Chunk {
    /// The tensor's position in the array that was given.
    pub index: usize,
    /// Where the piece begins within the tensor's bytes.
    pub offset: usize,
    /// Its bytes.
    pub data: *const c_void,
    /// Their number.
    pub len: usize,
}

/// Writes a tensor's elements into `buffer`, row-major and little-endian. `len` must be its byte length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_read(
    tensor: Option<&TensorHandle>,
    buffer: *mut c_void,
    len: usize,
) -> Status {
    // SAFETY: by the header's rules.
    guard(|| Ok(held(tensor)?.read_into(unsafe { bytes_at(buffer, len) }?)?))
}

/// As tl_tensor_read for many tensors at once, which keeps all cores, the disk or the network busy. The
/// buffers must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_read(targets: *const Target<'_>, count: usize) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let targets = unsafe { array(targets, count, "targets") }?;
        refuse_overlap(targets)?;
        let pair = |target: &Target<'_>| {
            // SAFETY: by the header's rules, and no two buffers overlap.
            Ok((held(target.tensor)?.clone(), unsafe { bytes_at(target.buffer, target.len) }?))
        };
        Ok(ReadOptions::new().load_into(targets.iter().map(pair).collect::<Result<Vec<_>>>()?)?)
    })
}

fn refuse_overlap(targets: &[Target<'_>]) -> Result {
    let mut spans: Vec<_> = targets.iter().map(|target| (target.buffer.addr(), target.len)).collect();
    spans.retain(|(_, len)| *len > 0);
    spans.sort_unstable();
    let overlaps = spans.windows(2).any(|pair| pair[1].0 - pair[0].0 < pair[0].1);
    if overlaps { Err(Failure::invalid("two buffers overlap")) } else { Ok(()) }
}

/// Passes the tensors to `callback` piece by piece, on this thread, while later pieces are being read into
/// at most 64 MiB of buffers. Tensors come in the order in which they lie in their files, and each one's
/// pieces together and in order. If the callback returns false, the stream ends with TL_CANCELLED. `context`
/// may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_stream(
    tensors: *const Option<&TensorHandle>,
    count: usize,
    callback: Option<unsafe extern "C" fn(context: *mut c_void, chunk: &Chunk) -> bool>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        let callback = given(callback, "callback")?;
        // SAFETY: by the header's rules.
        let tensors = unsafe { array(tensors, count, "tensors") }?;
        let tensors = tensors.iter().map(|tensor| held(*tensor)).collect::<Result<Vec<_>>>()?;
        let mut goes_on = true;
        let outcome = ReadOptions::new().stream(tensors, |piece| {
            let (index, offset, bytes) = (piece.index(), piece.offset(), piece.bytes());
            // SAFETY: the caller vouches for the callback and its context.
            goes_on = unsafe {
                callback(context, &Chunk { index, offset, data: bytes.as_ptr().cast(), len: bytes.len() })
            };
            if !goes_on {
                piece.stop();
            }
            Ok(())
        });
        if goes_on {
            Ok(outcome?)
        } else {
            Err(Failure::new(Status::TL_CANCELLED, "the callback asked to stop"))
        }
    })
}
