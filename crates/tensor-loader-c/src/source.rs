//! One file of the caller's, read by range.

use std::ffi::{c_char, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use tensor_loader::{Source, Tensor};

use crate::callback::{Context, answer};
use crate::options::{Options, or_default};
use crate::pointers::{array, given, hand_out, string};
use crate::status::{Result, Status, guard_or};
use crate::tensor::TensorHandle;
use crate::types::{Type, dtype};
use crate::weights::WeightsHandle;

/// Bytes that a source is asked for. Never empty, and never past its end.
#[repr(C)]
#[derive(Debug)]
pub struct Range {
    /// Where they begin in the source.
    pub offset: u64,
    /// Where they go.
    pub buffer: *mut c_void,
    /// Their number.
    pub len: usize,
}

/// What one call of a source must read, valid until it returns.
#[repr(C)]
#[derive(Debug)]
pub struct Request {
    /// They may be fetched side by side.
    pub ranges: *const Range,
    /// Their number.
    pub count: usize,
    /// Private.
    pub stop: *const c_void,
}

type IsStopped<'s> = &'s (dyn Fn() -> bool + Sync);

/// One file's bytes, read by range. Set the fields that you do not need to zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceTable {
    /// Is passed to the callbacks.
    pub context: *mut c_void,
    /// The number of bytes, which must not change.
    pub len: u64,
    /// Fills every range, or fails. It is called on any thread, and on several at once. After a failure, the next
    /// read of a tensor asks again.
    pub read: Option<unsafe extern "C" fn(context: *mut c_void, request: &Request) -> MaybeUninit<Status>>,
    /// Is called once, on any thread: when the last handle that uses the source is freed, or when the call that
    /// was given it fails. May be NULL.
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// How many requests of a few megabytes must be in flight to reach full speed. 0 means 1.
    pub concurrency: usize,
    /// Ranges with at most this many bytes between them are cheaper to read as one. 0 means 4 KiB.
    pub join_gap: usize,
}

pub(crate) struct CallersSource {
    read: unsafe extern "C" fn(*mut c_void, &Request) -> MaybeUninit<Status>,
    len: u64,
    concurrency: usize,
    join_gap: usize,
    context: Context,
    /// After `context`, since fields are dropped in order and a store is released after its files.
    _store: Option<Arc<Context>>,
}

impl CallersSource {
    /// Releases at once if it fails.
    ///
    /// # Safety
    ///
    /// `table` is null, or its callbacks are as [`SourceTable`] describes them.
    pub(crate) unsafe fn new(table: *const SourceTable, store: Option<Arc<Context>>) -> Result<Self> {
        // SAFETY: by this function's contract. It is copied, since `release` may free it.
        let table = *given(unsafe { table.as_ref() }, "source")?;
        // SAFETY: by this function's contract.
        let context = unsafe { Context::owned(table.context, table.release) };
        Ok(Self {
            read: given(table.read, "the source's read")?,
            len: table.len,
            concurrency: table.concurrency.max(1),
            join_gap: if table.join_gap == 0 { 4 << 10 } else { table.join_gap },
            context,
            _store: store,
        })
    }
}

impl Source for CallersSource {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        self.read_until(ranges, &|| false)
    }

    fn read_until(&self, ranges: &mut [(u64, &mut [u8])], is_stopped: IsStopped<'_>) -> io::Result<()> {
        let range = |(offset, out): &mut (u64, &mut [u8])| Range {
            offset: *offset,
            buffer: out.as_mut_ptr().cast(),
            len: out.len(),
        };
        let ranges: Vec<_> = ranges.iter_mut().map(range).collect();
        let request =
            Request { ranges: ranges.as_ptr(), count: ranges.len(), stop: (&raw const is_stopped).cast() };
        // SAFETY: by the contract of `new`.
        Ok(unsafe { answer("the source", || (self.read)(self.context.get(), &request)) }?)
    }

    fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn join_gap(&self) -> usize {
        self.join_gap
    }
}

/// Whether the call that this request serves was cancelled or has failed. A source that can stall should ask
/// every tenth of a second or so, from any thread, and return TL_CANCELLED once it is true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_request_is_stopped(request: Option<&Request>) -> bool {
    // SAFETY: `read_until` made the request, and is still running.
    guard_or(false, || Some(unsafe { request?.stop.cast::<IsStopped<'_>>().as_ref() }?()))
}

/// Opens one file of the caller's, and fetches only headers to do so. The struct is copied. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_open_source(
    source: *const SourceTable,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    let source = unsafe { CallersSource::new(source, None) };
    hand_out(out, || Ok(or_default(options).open_source(source?)?.into()))
}

/// A tensor whose row-major, little-endian bytes are fetched as it is read, such as those of a device. Saving it
/// then needs only a few buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_tensor_from_source(
    name: *const c_char,
    of: MaybeUninit<Type>,
    shape: *const usize,
    rank: usize,
    source: *const SourceTable,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    let source = unsafe { CallersSource::new(source, None) };
    hand_out(out, || {
        // SAFETY: by the header's rules.
        let (name, dtype, shape) =
            unsafe { (string(name, "name")?, dtype(of)?, array(shape, rank, "shape")?) };
        Ok(Tensor::from_source(name, dtype, source?, shape)?.into())
    })
}
