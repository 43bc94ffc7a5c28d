//! A stream on the caller's thread, which can go on after a fetch has failed.
//!
//! Each batch is fetched whole before any of it is decoded, so that no decoder is ever left without its input.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::access::Access;
use super::chunk::Chunk;
use super::fetch::{CachePolicy, Scratch, require_room};
use super::options::ReadOptions;
use super::plan::Plan;
use super::schedule::{Fetch, Schedule};
use super::shared::SharedInputs;
use super::work::Work;
use crate::offsets::capped;
use crate::source::memory::{ALIGNMENT, Buffer, zeroed_vec};
use crate::source::{REQUEST, Region};
use crate::view::window::Window;
use crate::{Result, Tensor, threads};

const SMALLEST_CHUNK: usize = 4 << 10;

/// A [`Job`](super::schedule::Job) that does not borrow its tensor.
struct Part {
    index: usize,
    window: Window,
    offset: u64,
    len: usize,
    fetched: usize,
    band: Option<Arc<SharedInputs>>,
    resumes: bool,
}

impl Part {
    /// Whether it needs the inputs that `earlier` had.
    fn goes_with(&self, earlier: &Self) -> bool {
        let is_same_band =
            self.band.as_ref().zip(earlier.band.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        is_same_band || self.resumes && self.index == earlier.index
    }
}

pub(crate) struct Resumable {
    tensors: Vec<Tensor>,
    work: Work,
    keeps_order: bool,
    batch_len: usize,
    out: Buffer,
    /// `None` until they are scheduled.
    parts: Option<VecDeque<Part>>,
    /// How many of the first parts have their inputs in `scratch`.
    fetched: usize,
    scratch: Scratch,
    /// Whether those are inflated straight from their file.
    inflates: bool,
    /// The part that `out` holds.
    filled: Option<Part>,
    stops: Cell<bool>,
}

impl Resumable {
    pub(crate) fn new(options: &ReadOptions, tensors: Vec<Tensor>) -> Result<Self> {
        let work = Work::within_limits(options, &Vec::from_iter(&tensors))?;
        // A batch is held twice, as it came and in the scratch memory, and the caller has its own copy.
        let batch_len = (options.buffer_bytes / 4).min(options.in_flight_bytes);
        let chunk_len =
            batch_len.min(capped(work.total())).clamp(SMALLEST_CHUNK, REQUEST) / ALIGNMENT * ALIGNMENT;
        Ok(Self {
            tensors,
            work,
            keeps_order: options.keep_order,
            batch_len,
            out: Buffer::zeroed(chunk_len)?,
            parts: None,
            fetched: 0,
            scratch: Scratch::default(),
            inflates: false,
            filled: None,
            stops: Cell::new(false),
        })
    }

    /// Fills the next chunk, or ends the stream. `release` is called when nothing that was read so far will be read again.
    pub(crate) fn prepare(&mut self, release: &dyn Fn()) -> Result<()> {
        if self.stops.get() || self.filled.is_some() {
            return Ok(());
        }
        let mut parts = match self.parts.take() {
            Some(parts) => parts,
            None => self.schedule().inspect(|_| release())?,
        };
        let prepared = self.fill_first(&mut parts, release);
        self.parts = Some(parts);
        prepared
    }

    /// What [`prepare`](Self::prepare) has filled.
    pub(crate) fn take(&mut self) -> Option<Chunk<'_>> {
        let Part { index, offset, len, .. } = self.filled.take()?;
        let bytes = &self.out.as_ref()[..len];
        Some(Chunk { tensor: &self.tensors[index], index, offset, bytes, stops: &self.stops })
    }

    fn schedule(&self) -> Result<VecDeque<Part>> {
        // Every index and deferred header is read first, and all side by side, since a survey cannot be repeated.
        let deflated_lens = threads::try_map(&self.tensors, 1, deflated_len)?;
        let (tensors, access) =
            (Vec::from_iter(&self.tensors), Access { is_cold: false, source_requests: Some(1) });
        let schedule =
            Schedule::buffered(&tensors, &self.work, access, self.out.as_ref().len(), self.keeps_order)?;
        let parts = schedule.jobs().map(|job| Part {
            index: job.index,
            window: job.window,
            offset: job.offset,
            len: job.len,
            fetched: job.fetched.saturating_add(if job.offset == 0 { deflated_lens[job.index] } else { 0 }),
            band: if let Fetch::Shared(band) = job.fetch { Some(band) } else { None },
            resumes: job.resumes,
        });
        Ok(parts.collect())
    }

    fn fill_first(&mut self, parts: &mut VecDeque<Part>, release: &dyn Fn()) -> Result<()> {
        if parts.is_empty() || self.work.has_ended() {
            return self.work.finish();
        }
        if self.fetched == 0 {
            let count = self.batch_count(parts);
            self.fetch(&parts.make_contiguous()[..count])?;
            self.fetched = count;
        }
        let (Part { index, window, len, .. }, work) = (&parts[0], &self.work);
        let (tensor, pieces) = (&self.tensors[*index], self.scratch.pieces());
        let filled = tensor.view().fill(window, &work.fetched(&pieces, true), &mut self.out.as_mut()[..*len]);
        filled.map_err(|error| tensor.here(error))?;
        work.advance(*len)?;
        self.fetched -= 1;
        if self.fetched == 0 {
            if self.inflates {
                work.finish_passes().inspect_err(|error| work.end(Err(error.clone())))?;
            }
            release();
        }
        self.filled = parts.pop_front();
        Ok(())
    }

    fn batch_count(&self, parts: &VecDeque<Part>) -> usize {
        // Each part counts as at least this many bytes, so that a batch of tiny tensors ends too.
        const OVERHEAD: usize = 1 << 10;
        let mut cost = parts[0].fetched;
        let later = parts.iter().skip(1).zip(parts).take_while(|(part, earlier)| {
            cost = cost.saturating_add(part.fetched.max(OVERHEAD));
            cost <= self.batch_len || part.goes_with(earlier)
        });
        1 + later.count()
    }

    /// Brings the inputs of `batch`, and adds them to the sums.
    fn fetch(&mut self, batch: &[Part]) -> Result<()> {
        let is_same_band = |a: &Part, b: &Part| a.band.is_some() && b.goes_with(a);
        let windows = batch.chunk_by(is_same_band).map(|parts| {
            let Part { index, window, band, .. } = &parts[0];
            (&self.tensors[*index], band.as_ref().map_or(window, |band| band.window()))
        });
        let (mut plan, mut deflated) = (Plan::default(), HashMap::default());
        for (tensor, window) in windows.clone() {
            let named = tensor.view().inputs(window, &mut |storage, range| {
                plan.add(storage, range);
                deflated.extend(storage.is_deflated().then(|| (storage.id(), storage.frame().clone())));
            });
            named.map_err(|error| tensor.here(error))?;
        }
        plan.join();
        self.inflates = !deflated.is_empty();
        let here = |error| self.tensors[batch[0].index].here(error);
        require_room(deflated.values().map(Region::len).fold(plan.bytes(), u64::saturating_add))
            .map_err(here)?;
        let read = read_through(deflated.values());
        let fetched = self.scratch.fetch(&plan, CachePolicy::WARM, &|| false);
        fetched.and(read).map_err(here)?;
        let pieces = self.scratch.pieces();
        let fetched = self.work.fetched(&pieces, true);
        windows.into_iter().try_for_each(|(tensor, window)| {
            self.work.sums.add_inputs(tensor.view(), window, &fetched).map_err(|error| tensor.here(error))
        })
    }
}

/// The bytes in its file of the deflated storages that `tensor` reads, which no plan counts.
fn deflated_len(tensor: &Tensor) -> Result<usize> {
    let mut lens = HashMap::default();
    let named = tensor.view().inputs(&tensor.view().whole(), &mut |storage, _| {
        lens.extend(storage.is_deflated().then(|| (storage.id(), capped(storage.frame().len()))));
    });
    named.map(|()| lens.into_values().fold(0, usize::saturating_add)).map_err(|error| tensor.here(error))
}

/// Makes sure that all of `frames` can be had.
fn read_through<'f>(frames: impl Iterator<Item = &'f Region>) -> Result<()> {
    let frames = frames.filter(|frame| frame.source().is_some());
    let steps = frames.flat_map(|frame| {
        (0..frame.len()).step_by(REQUEST).map(|start| frame.part(start..start + REQUEST as u64))
    });
    let read = |step: &Region| step.read(vec![(0, &mut zeroed_vec(capped(step.len()))?)], &|| false);
    threads::try_map(&Vec::from_iter(steps), 1, read).map(drop)
}
