//! The slots of a stream. Any thread fills them, and the caller's takes them in order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::chunk::{Chunk, Failure};
use super::schedule::{Fetch, Job, Schedule};
use super::work::{OnPanic, Work};
use super::worker::Worker;
use crate::source::memory::{aligned_start, cut};
use crate::threads::lock;
use crate::{Error, Result};

/// Jobs whose outputs share a slot.
struct Batch<'t, 's> {
    number: usize,
    jobs: Vec<Job<'t>>,
    places: Vec<Range<usize>>,
    slot: &'s mut [u8],
    /// Its place in the queue of batches that resume inflating, which must be filled one after the other.
    turn: Option<usize>,
}

struct State<'t, 's, J: Iterator> {
    jobs: Peekable<J>,
    /// A stack, so that the slot taken next is the one most likely to be in the processor's cache.
    free: Vec<&'s mut [u8]>,
    /// The batches that were begun and not yet delivered, each present once it is filled.
    filled: VecDeque<Option<Batch<'t, 's>>>,
    delivered: usize,
    turns_given: usize,
    turn: usize,
}

pub(super) struct Ring<'r, 't, 's, J: Iterator> {
    work: &'r Work,
    schedule: &'r Schedule<'t>,
    state: Mutex<State<'t, 's, J>>,
    slot_freed: Condvar,
    batch_filled: Condvar,
    turn_passed: Condvar,
}

type Locked<'r, 't, 's, J> = MutexGuard<'r, State<'t, 's, J>>;

fn wait<'l, T>(event: &Condvar, state: MutexGuard<'l, T>) -> MutexGuard<'l, T> {
    event.wait(state).unwrap_or_else(PoisonError::into_inner)
}

impl<'r, 't, 's, J: Iterator<Item = Job<'t>>> Ring<'r, 't, 's, J> {
    pub(super) fn new(work: &'r Work, schedule: &'r Schedule<'t>, jobs: J, free: Vec<&'s mut [u8]>) -> Self {
        let state = State {
            jobs: jobs.peekable(),
            free,
            filled: VecDeque::new(),
            delivered: 0,
            turns_given: 0,
            turn: 0,
        };
        let [slot_freed, batch_filled, turn_passed] = Default::default();
        Self { work, schedule, state: Mutex::new(state), slot_freed, batch_filled, turn_passed }
    }

    fn wake_all(&self) {
        [&self.slot_freed, &self.batch_filled, &self.turn_passed].into_iter().for_each(Condvar::notify_all);
    }

    fn end(&self, outcome: Result<()>) {
        self.work.end(outcome);
        // A thread holds the lock from checking `has_ended` until it waits. Taking the lock once ensures that
        // no thread is between the two, where it would miss the wake-up.
        drop(lock(&self.state));
        self.wake_all();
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
            state = wait(&self.turn_passed, state);
        }
        drop(state);
        if !self.work.has_ended()
            && let Err(error) = worker.fill(&batch.jobs, cut(batch.slot, batch.places.iter().cloned()))
        {
            self.work.end(Err(error));
        }
        // Frees shared inputs now, rather than when the caller has taken the batch.
        batch.jobs.iter_mut().for_each(|job| job.fetch = Fetch::WithBatch);
        let mut state = lock(&self.state);
        let batch_had_turn = batch.turn.is_some();
        state.turn += usize::from(batch_had_turn);
        let place = batch.number - state.delivered;
        state.filled[place] = Some(batch);
        if batch_had_turn || self.work.has_ended() {
            self.wake_all();
        } else {
            self.batch_filled.notify_one();
        }
        state
    }

    /// What a helper thread does: fills batches until none is left.
    pub(super) fn help(&self) {
        let _guard = OnPanic(|| self.end(Ok(())));
        let (mut worker, mut state) = (Worker::new(self.work, self.schedule), lock(&self.state));
        while !self.work.has_ended() && state.jobs.peek().is_some() {
            state = match self.begin(&mut state) {
                Some(batch) => self.fill(state, &mut worker, batch),
                None => wait(&self.slot_freed, state),
            };
        }
    }

    /// What the caller's thread does: hands over batches in order, and fills one itself while none is ready.
    pub(super) fn deliver(&self, receive: &mut dyn FnMut(Chunk<'_>) -> Result<(), Failure>) {
        let _guard = OnPanic(|| self.end(Ok(())));
        let (mut worker, mut state) = (Worker::new(self.work, self.schedule), lock(&self.state));
        while !self.work.has_ended() && (!state.filled.is_empty() || state.jobs.peek().is_some()) {
            if let Some(batch) = state.filled.front_mut().and_then(Option::take) {
                state.filled.pop_front();
                state.delivered += 1;
                drop(state);
                self.hand_over(&batch, receive);
                state = lock(&self.state);
                state.free.push(batch.slot);
                self.slot_freed.notify_one();
                continue;
            }
            let may_fill = !self.schedule.waits || state.filled.is_empty();
            state = match may_fill.then(|| self.begin(&mut state)).flatten() {
                Some(batch) => self.fill(state, &mut worker, batch),
                None => wait(&self.batch_filled, state),
            };
        }
        self.wake_all();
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
