//! Reading tensors, as row-major and little-endian bytes.

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;

use crate::callback::answer;
use crate::pointers::{array, buffer as bytes_at, given};
use crate::read_options::{ReadSettings, or_default};
use crate::status::{Failure, Result, Status, guard};
use crate::tensor::{TensorHandle, all_held, held};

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
    /// Where the piece begins within the tensor's bytes, or SIZE_MAX if a 32-bit machine cannot count that far.
    pub offset: usize,
    /// Its bytes.
    pub data: *const c_void,
    /// Their number.
    pub len: usize,
    /// As `offset`, and exact on every machine.
    pub offset_u64: u64,
}

impl From<&tensor_loader::Chunk<'_>> for Chunk {
    fn from(piece: &tensor_loader::Chunk<'_>) -> Self {
        let bytes = piece.bytes();
        Self {
            index: piece.index(),
            offset: piece.offset(),
            data: bytes.as_ptr().cast(),
            len: bytes.len(),
            offset_u64: piece.offset_u64(),
        }
    }
}

/// Memory of the caller's that a stream goes through, such as pinned memory.
#[repr(C)]
#[derive(Debug)]
pub struct Buffer {
    /// At any alignment.
    pub data: *mut c_void,
    /// At least 1 KiB. A few megabytes are best.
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
    // SAFETY: by the header's rules.
    unsafe { tl_read_with(targets, count, None) }
}

/// As tl_read, with settings for this call. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_read_with(
    targets: *const Target<'_>,
    count: usize,
    options: Option<&ReadSettings>,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let targets = unsafe { array(targets, count, "targets") }?;
        refuse_overlap(targets.iter().map(|target| (target.buffer, target.len)))?;
        let pair = |target: &Target<'_>| {
            // SAFETY: by the header's rules, and no two buffers overlap.
            Ok((held(target.tensor)?.clone(), unsafe { bytes_at(target.buffer, target.len) }?))
        };
        Ok(or_default(options).load_into(targets.iter().map(pair).collect::<Result<Vec<_>>>()?)?)
    })
}

fn refuse_overlap(buffers: impl Iterator<Item = (*mut c_void, usize)>) -> Result {
    let mut spans: Vec<_> = buffers.map(|(start, len)| (start.addr(), len)).collect();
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
        let tensors = unsafe { all_held(tensors, count) }?;
        let mut goes_on = true;
        let outcome = or_default(None).stream(tensors, |piece| {
            // SAFETY: the caller vouches for the callback and its context.
            goes_on = unsafe { callback(context, &Chunk::from(&piece)) };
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

/// As tl_stream, through the caller's buffers: each chunk lies in one of them, and may be overwritten as soon as
/// the callback returns, so wait there for an asynchronous copy. They must not overlap. With a `buffer_count` of
/// 0, the library has its own. Any status but TL_OK from the callback ends the stream with that status, such as
/// TL_CANCELLED to stop. `options` and `context` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_stream_through(
    tensors: *const Option<&TensorHandle>,
    count: usize,
    buffers: *const Buffer,
    buffer_count: usize,
    options: Option<&ReadSettings>,
    callback: Option<unsafe extern "C" fn(context: *mut c_void, chunk: &Chunk) -> MaybeUninit<Status>>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        let (callback, options) = (given(callback, "callback")?, or_default(options));
        // SAFETY: by the header's rules.
        let (tensors, buffers) =
            unsafe { (all_held(tensors, count)?, array(buffers, buffer_count, "buffers")?) };
        refuse_overlap(buffers.iter().map(|buffer| (buffer.data, buffer.len)))?;
        // SAFETY: by the header's rules, and no two overlap.
        let buffers = buffers.iter().map(|buffer| unsafe { bytes_at(buffer.data, buffer.len) });
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let receive = |piece: tensor_loader::Chunk<'_>| {
            // SAFETY: the caller vouches for the callback and its context.
            let outcome = unsafe { answer("the callback", || callback(context, &Chunk::from(&piece))) };
            Ok(outcome.map_err(io::Error::from)?)
        };
        if buffers.is_empty() {
            return Ok(options.stream(tensors, receive)?);
        }
        Ok(options.stream_through(tensors, &mut buffers, receive)?)
    })
}

/// Asks the system to start reading a tensor from the disk, and returns without waiting for it.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_prefetch(tensor: Option<&TensorHandle>) -> Status {
    guard(|| Ok(held(tensor)?.prefetch()?))
}
