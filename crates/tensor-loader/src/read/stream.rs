//! Reading through a few reused buffers, which other threads fill while the caller's takes them in order.

use std::borrow::Borrow;
use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::access::Access;
use super::expansion::check_expansion;
use super::options::ReadOptions;
use super::schedule::{Job, Schedule};
use super::work::{OnPanic, Work};
use super::worker::Worker;
use crate::error::bail;
use crate::source::memory::{ALIGNMENT, Buffer, aligned_start, cut};
use crate::threads::{self, lock};
use crate::{Error, Result, Tensor};

/// Small enough that a slot is still in the processor's cache when the caller gets it.
const SLOT: usize = 2 << 20;
const SMALLEST_SLOT: usize = 4 << 10;

/// Any error of the caller's.
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Consecutive elements of a tensor, as [`ReadOptions::stream`] hands them out.
pub struct Chunk<'c> {
    tensor: &'c Tensor,
    index: usize,
    offset: usize,
    bytes: &'c [u8],
    stops: &'c Cell<bool>,
}

impl<'c> Chunk<'c> {
    /// The tensor that it is part of.
    pub fn tensor(&self) -> &'c Tensor {
        self.tensor
    }

    /// That tensor's place among those that were asked for.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Where it starts in what [`Tensor::bytes`] would give.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whole elements, row-major, little-endian and aligned for their type.
    pub fn bytes(&self) -> &'c [u8] {
        self.bytes
    }

    /// Whether its tensor is complete with it.
    pub fn is_last(&self) -> bool {
        self.offset + self.bytes.len() == self.tensor.byte_len()
    }

    /// Ends the stream after this chunk, without an error.
    pub fn stop(&self) {
        self.stops.set(true);
    }
}

impl fmt::Debug for Chunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chunk({:?}, bytes {:?})", self.tensor.name(), self.offset..self.offset + self.bytes.len())
    }
}

impl ReadOptions {
    /// Hands `tensors` to `receive` in chunks, on the caller's thread, while other threads read and convert
    /// the next ones. Memory stays within [`buffer_bytes`](Self::buffer_bytes), however large the model.
    ///
    /// Tensors come in the order in which they lie in their files, and each one's chunks come together and
    /// in order. An empty tensor has one empty chunk. Tied tensors each come in full.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load), and if a tensor has no data. A file that is cut meanwhile gives
    /// [`ErrorKind::Io`](crate::ErrorKind::Io). An error of `receive` ends the stream: it keeps its kind if
    /// it is this crate's or the system's, and any other is the [`Error::callback_error`].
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
        let tensors: Vec<Tensor> = tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect();
        let tensors: Vec<_> = tensors.iter().collect();
        let work = self.work_on(&tensors)?;
        self.stream_as(&work, &tensors, buffers, receive)
    }

    /// The work of reading all of `tensors`, once they are known to have data within their limits.
    pub(crate) fn work_on(&self, tensors: &[&Tensor]) -> Result<Work> {
        tensors
            .iter()
            .try_for_each(|tensor| tensor.view().require_data().map_err(|error| tensor.here(error)))?;
        check_expansion(tensors.iter().copied())?;
        let total = tensors.iter().map(|tensor| tensor.byte_len() as u64).sum();
        Ok(Work::new(self, tensors.iter().map(|tensor| tensor.context()), total))
    }

    pub(crate) fn stream_as(
        &self,
        work: &Work,
        tensors: &[&Tensor],
        buffers: Option<Vec<&mut [u8]>>,
        receive: &mut dyn FnMut(Chunk<'_>) -> Result<(), Failure>,
    ) -> Result<()> {
        let access = Access::sample(tensors, work.total())?;
        // One slot is with the caller and one is ready, while each thread fills another.
        let wanted_slots = work.threads_at_most(access.requests().max(threads::cores())) + 2;
        let lens = buffers.iter().flatten().map(|buffer| buffer.len());
        let (room, longest) = match lens.clone().min() {
            Some(shortest) => (lens.sum(), shortest),
            None => (
                self.buffer_bytes.max(SMALLEST_SLOT),
                (work.total().min(SLOT as u64) as usize).max(SMALLEST_SLOT),
            ),
        };
        let slot_len = (room / wanted_slots).clamp(SMALLEST_SLOT, SLOT).min(longest) / ALIGNMENT * ALIGNMENT;
        let schedule = Schedule::buffered(tensors, work, access, slot_len, self.keep_order)?;

        let count = if schedule.threads == 1 { 1 } else { (schedule.threads + 2).min(room / slot_len) };
        let mut own = Buffer::zeroed(if buffers.is_some() { 0 } else { count * slot_len })?;
        let buffers = buffers.map_or_else(|| vec![own.as_mut()], |buffers| buffers.into_iter().collect());
        let free =
            buffers.into_iter().flat_map(|buffer| buffer.chunks_exact_mut(slot_len)).take(count).collect();
        let state = State {
            jobs: schedule.jobs().peekable(),
            free,
            filled: VecDeque::new(),
            delivered: 0,
            turns_given: 0,
            turn: 0,
        };
        let ring = Ring { work, schedule: &schedule, state: Mutex::new(state), changed: Condvar::new() };
        // A caller that waited for a far source itself would keep finished chunks waiting.
        let helpers = (schedule.threads - usize::from(!schedule.waits || work.threads() > 0)).min(count);
        threads::with_helpers(helpers, || ring.help(), || ring.deliver(receive));
        work.finish()
    }
}

/// Jobs whose outputs share a slot.
struct Batch<'t, 's> {
    number: usize,
    jobs: Vec<Job<'t>>,
    places: Vec<Range<usize>>,
    slot: &'s mut [u8],
    /// Batches that resume inflating are filled one after the other.
    turn: Option<usize>,
}

struct State<'t, 's, J: Iterator> {
    jobs: Peekable<J>,
    /// The slot that was used last, and so is still in the cache, is on top.
    free: Vec<&'s mut [u8]>,
    /// The batches that were begun and not yet delivered, each present once it is filled.
    filled: VecDeque<Option<Batch<'t, 's>>>,
    delivered: usize,
    turns_given: usize,
    turn: usize,
}

struct Ring<'r, 't, 's, J: Iterator> {
    work: &'r Work,
    schedule: &'r Schedule<'t>,
    state: Mutex<State<'t, 's, J>>,
    changed: Condvar,
}

type Locked<'r, 't, 's, J> = MutexGuard<'r, State<'t, 's, J>>;

impl<'t, 's, J: Iterator<Item = Job<'t>>> Ring<'_, 't, 's, J> {
    fn wait<'l>(&self, state: Locked<'l, 't, 's, J>) -> Locked<'l, 't, 's, J> {
        self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, outcome: Result<()>) {
        self.work.end(outcome);
        // Whoever has seen that it goes on is waiting by the time that the lock is free.
        drop(lock(&self.state));
        self.changed.notify_all();
    }

    /// The next batch, if there is one and a slot for it.
    fn begin(&self, state: &mut State<'t, 's, J>) -> Option<Batch<'t, 's>> {
        state.jobs.peek()?;
        let (slot, mut places) = (state.free.pop()?, Vec::<Range<usize>>::new());
        let jobs = self.schedule.batch(&mut state.jobs, |job| {
            let start =
                aligned_start(places.last().map_or(0, |last| last.end), job.len, job.tensor.dtype().size());
            let fits = start + job.len <= slot.len();
            places.extend(fits.then_some(start..start + job.len));
            fits
        });
        let turn = jobs.iter().any(|job| job.resumes).then_some(state.turns_given);
        state.turns_given += usize::from(turn.is_some());
        state.filled.push_back(None);
        Some(Batch { number: state.delivered + state.filled.len() - 1, jobs, places, slot, turn })
    }

    fn fill<'l>(
        &'l self,
        mut state: Locked<'l, 't, 's, J>,
        worker: &mut Worker<'_>,
        mut batch: Batch<'t, 's>,
    ) -> Locked<'l, 't, 's, J> {
        while batch.turn.is_some_and(|turn| turn != state.turn) && !self.work.has_ended() {
            state = self.wait(state);
        }
        drop(state);
        if !self.work.has_ended()
            && let Err(error) = worker.fill(&batch.jobs, cut(batch.slot, batch.places.iter().cloned()))
        {
            self.work.end(Err(error));
        }
        batch.jobs.iter_mut().for_each(|job| job.whole = None);
        let mut state = lock(&self.state);
        state.turn += usize::from(batch.turn.is_some());
        let place = batch.number - state.delivered;
        state.filled[place] = Some(batch);
        self.changed.notify_all();
        state
    }

    fn help(&self) {
        let _guard = OnPanic(|| self.end(Ok(())));
        let (mut worker, mut state) = (Worker::new(self.work, self.schedule.manner), lock(&self.state));
        while !self.work.has_ended() && state.jobs.peek().is_some() {
            state = match self.begin(&mut state) {
                Some(batch) => self.fill(state, &mut worker, batch),
                None => self.wait(state),
            };
        }
    }

    fn deliver(&self, receive: &mut dyn FnMut(Chunk<'_>) -> Result<(), Failure>) {
        let _guard = OnPanic(|| self.end(Ok(())));
        let (mut worker, mut state) = (Worker::new(self.work, self.schedule.manner), lock(&self.state));
        while !self.work.has_ended() && (!state.filled.is_empty() || state.jobs.peek().is_some()) {
            if let Some(batch) = state.filled.front_mut().and_then(Option::take) {
                state.filled.pop_front();
                state.delivered += 1;
                drop(state);
                self.hand_over(&batch, receive);
                state = lock(&self.state);
                state.free.push(batch.slot);
                self.changed.notify_all();
                continue;
            }
            let may_fill = !self.schedule.waits || state.filled.is_empty();
            state = match may_fill.then(|| self.begin(&mut state)).flatten() {
                Some(batch) => self.fill(state, &mut worker, batch),
                None => self.wait(state),
            };
        }
        self.changed.notify_all();
    }

    fn hand_over(&self, batch: &Batch<'t, 's>, receive: &mut dyn FnMut(Chunk<'_>) -> Result<(), Failure>) {
        let stops = Cell::new(false);
        for (&Job { tensor, index, offset, len, .. }, place) in batch.jobs.iter().zip(&batch.places) {
            let received =
                receive(Chunk { tensor, index, offset, bytes: &batch.slot[place.clone()], stops: &stops });
            let outcome = received.map_err(Error::of_callback).and_then(|()| self.work.advance(len));
            if outcome.is_err() || stops.get() {
                return self.end(outcome);
            }
        }
    }
}
