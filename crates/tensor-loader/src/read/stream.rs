//! Reading through a few reused buffers, which other threads fill while the caller's takes them in order.

use std::borrow::Borrow;

use super::access::Access;
use super::chunk::{Chunk, Failure};
use super::load::collect;
use super::options::ReadOptions;
use super::ring::Ring;
use super::schedule::Schedule;
use super::work::Work;
use crate::error::bail;
use crate::source::REQUEST;
use crate::source::memory::{ALIGNMENT, Buffer};
use crate::{Result, Tensor, threads};

/// Long enough for a request to a disk, and for a block that is transposed.
const SLOT: usize = 2 << 20;
const SMALLEST_SLOT: usize = 4 << 10;
/// More cores get shorter slots, not more memory. Only the requests of a source are worth more than this.
const ROOM_FOR_CORES: usize = 48 << 20;

impl ReadOptions {
    /// Hands `tensors` to `receive` in chunks, on the caller's thread, while other threads read and convert
    /// the next ones. Memory stays within [`buffer_bytes`](Self::buffer_bytes), however large the model.
    ///
    /// Tensors come in the order in which they lie in their files, and each one's chunks come together and
    /// in order. Those whose pieces have yet to be found come later than the others, a few at a time. An
    /// empty tensor has one empty chunk. Tied tensors each come in full.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load), and if a tensor has no data. A checksum can fail only once its entry has been
    /// read, so a tensor's chunks are not to be trusted before the stream has ended well.
    ///
    /// An error of `receive` ends the stream: it keeps its kind if
    /// it is this crate's or the system's, and any other is the [`Error::callback_error`](crate::Error::callback_error).
    pub fn stream(
        &self,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
        mut receive: impl FnMut(Chunk<'_>) -> Result<(), Failure>,
    ) -> Result<()> {
        self.stream_any(tensors, None, &mut receive)
    }

    /// As [`stream`](Self::stream), through the caller's `buffers`, such as pinned memory. A chunk's bytes
    /// lie in one of them, and may be overwritten as soon as `receive` returns.
    ///
    /// # Errors
    ///
    /// As [`stream`](Self::stream), and if there is no buffer or one has less than 1 KiB.
    pub fn stream_through(
        &self,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
        buffers: &mut [&mut [u8]],
        mut receive: impl FnMut(Chunk<'_>) -> Result<(), Failure>,
    ) -> Result<()> {
        if buffers.iter().map(|buffer| buffer.len()).min().is_none_or(|len| len < 1 << 10) {
            bail!(InvalidArgument, "a stream needs at least one buffer, and each must have 1 KiB or more");
        }
        let buffers = buffers.iter_mut().map(|buffer| {
            let skipped = buffer.as_ptr().align_offset(ALIGNMENT);
            &mut buffer[skipped..]
        });
        self.stream_any(tensors, Some(buffers.collect()), &mut receive)
    }

    fn stream_any(
        &self,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
        buffers: Option<Vec<&mut [u8]>>,
        receive: &mut dyn FnMut(Chunk<'_>) -> Result<(), Failure>,
    ) -> Result<()> {
        let tensors = collect(tensors);
        let tensors: Vec<_> = tensors.iter().collect();
        let work = Work::within_limits(self, &tensors)?;
        self.stream_as(&work, &tensors, buffers, receive)
    }

    /// As [`stream`](Self::stream), for a caller that has made the `work` itself, to read its settings.
    pub(crate) fn stream_as(
        &self,
        work: &Work,
        tensors: &[&Tensor],
        buffers: Option<Vec<&mut [u8]>>,
        receive: &mut dyn FnMut(Chunk<'_>) -> Result<(), Failure>,
    ) -> Result<()> {
        let access = Access::sample(tensors, work)?;
        // One slot is with the caller and one is ready, while each thread fills another.
        let wanted_slots = work.threads_at_most(access.requests().max(threads::cores())) + 2;
        let lens = buffers.iter().flatten().map(|buffer| buffer.len());
        let room_for_requests = access.source_requests.unwrap_or(0).saturating_add(2).saturating_mul(REQUEST);
        let (room, longest) = match lens.clone().min() {
            Some(shortest) => (lens.sum(), shortest),
            None => (
                self.buffer_bytes.clamp(SMALLEST_SLOT, room_for_requests.max(ROOM_FOR_CORES)),
                (work.total().min(REQUEST as u64) as usize).max(SMALLEST_SLOT),
            ),
        };
        let most = if access.source_requests.is_some() { REQUEST } else { SLOT };
        let slot_len = (room / wanted_slots).clamp(SMALLEST_SLOT, most).min(longest) / ALIGNMENT * ALIGNMENT;
        let schedule = Schedule::buffered(tensors, work, access, slot_len, self.keep_order)?;

        let count = if schedule.threads == 1 { 1 } else { (schedule.threads + 2).min(room / slot_len) };
        let mut own = Buffer::zeroed(if buffers.is_some() { 0 } else { count * slot_len })?;
        let buffers = buffers.unwrap_or_else(|| vec![own.as_mut()]);
        let free =
            buffers.into_iter().flat_map(|buffer| buffer.chunks_exact_mut(slot_len)).take(count).collect();
        let ring = Ring::new(work, &schedule, schedule.jobs(), free);
        // The caller's thread counts as a worker, unless reads wait for I/O: it would then keep finished chunks
        // waiting.
        let helpers = (schedule.threads - usize::from(!schedule.waits || work.threads() > 0)).min(count);
        threads::with_helpers(helpers, || ring.help(), || ring.deliver(receive));
        work.finish()
    }
}
