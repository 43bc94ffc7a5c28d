//! Plans, fetches and fills one batch of jobs after another.

use std::ops::Range;

use super::fetch::{CachePolicy, Scratch};
use super::plan::Plan;
use super::schedule::{Fetch, Job, Schedule};
use super::shared::SharedInputs;
use super::survey::CACHED_FETCH;
use super::tiles::{self, Tiling};
use super::work::Work;
use crate::kernels::bypassing_cache_pays;
use crate::source::memory::Buffer;
use crate::source::{Fetched, Piece};
use crate::view::{Run, View, window};
use crate::{Error, Result};

/// A shorter run shares a request with its neighbours, and is copied from there.
const SHORTEST_STRAIGHT: usize = 128 << 10;

pub(super) struct Worker<'w> {
    work: &'w Work,
    schedule: &'w Schedule<'w>,
    scratch: Scratch,
}

impl<'w> Worker<'w> {
    pub(super) fn new(work: &'w Work, schedule: &'w Schedule<'w>) -> Self {
        Self { work, schedule, scratch: Scratch::default() }
    }

    /// Fills each of `outs` with the window of its job.
    pub(super) fn fill<'o>(
        &mut self,
        jobs: &[Job<'_>],
        outs: impl Iterator<Item = &'o mut [u8]>,
    ) -> Result<()> {
        // Neighbours whose inputs are fetched together, and how many bytes those are.
        let (mut group, mut fetched) = (Vec::new(), 0usize);
        for (job, out) in jobs.iter().zip(outs) {
            let here = |error: Error| job.tensor.here(error);
            if !self.schedule.waits && fetched.saturating_add(job.fetched) > CACHED_FETCH {
                self.fill_group(&mut group)?;
                fetched = 0;
            }
            match &job.fetch {
                Fetch::WithBatch if self.read_straight(job, jobs.len() == 1, out).map_err(here)? => {}
                Fetch::WithBatch => {
                    fetched = fetched.saturating_add(job.fetched);
                    group.push((job, out));
                }
                Fetch::Shared(inputs) => {
                    // Inflating cannot go back, so earlier jobs come first.
                    self.fill_group(&mut group)?;
                    self.fill_from_shared(job, inputs, out).map_err(here)?;
                }
                Fetch::Tiled(tiling) => self.fill_in_tiles(job, *tiling, out).map_err(here)?,
            }
        }
        self.fill_group(&mut group)
    }

    fn fetched<'f>(&'f self, pieces: &'f [Piece<'f>]) -> Fetched<'f> {
        self.work.fetched(pieces, self.schedule.is_in_order)
    }

    /// Fetches for all of `group` at once, fills its jobs, and leaves it empty.
    fn fill_group(&mut self, group: &mut Vec<(&Job<'_>, &mut [u8])>) -> Result<()> {
        let Some(&(first, _)) = group.first() else { return Ok(()) };
        let mut plan = Plan::default();
        for (job, _) in &*group {
            let named = job.tensor.view().inputs(&job.window, &mut |storage, range| plan.add(storage, range));
            named.map_err(|error| job.tensor.here(error))?;
        }
        plan.join();
        let outcome = self.scratch.fetch(&plan, self.schedule.policy, &|| self.work.is_stopped());
        outcome.map_err(|error| first.tensor.here(error))?;
        let pieces = self.scratch.pieces();
        let fetched = self.fetched(&pieces);
        group.drain(..).try_for_each(|(job, out)| {
            let (view, window) = (job.tensor.view(), &job.window);
            let summed = self.work.sums.add_inputs(view, window, &fetched);
            summed
                .and_then(|()| self.fill_window(view, window, &fetched, out))
                .map_err(|error| job.tensor.here(error))
        })
    }

    fn fill_from_shared(&self, job: &Job<'_>, inputs: &SharedInputs, out: &mut [u8]) -> Result<()> {
        let (view, work) = (job.tensor.view(), self.work);
        let scratch =
            inputs.get(view, self.schedule.policy, (&work.spares, &work.sums), &|| work.is_stopped())?;
        self.fill_window(view, &job.window, &self.fetched(&scratch.pieces()), out)
    }

    fn fill_in_tiles(&mut self, job: &Job<'_>, tiling: Tiling, out: &mut [u8]) -> Result<()> {
        let (view, width) = (job.tensor.view(), job.tensor.dtype().size());
        if self.schedule.policy.is_cold && job.offset == 0 {
            // A disk is much faster through the whole tensor in order than through the runs of one job.
            Plan::of(view, &view.whole())?.prefetch();
        }
        let longest = tiling.tiles(&job.window).next().map_or(0, |first| window::count(&first));
        let mut buffer = Buffer::zeroed(longest * width)?;
        for tile in tiling.tiles(&job.window).take_while(|_| !self.work.has_ended()) {
            self.scratch.fetch(&Plan::of(view, &tile)?, CachePolicy::WARM, &|| false)?;
            let (pieces, bytes) =
                (self.scratch.pieces(), &mut buffer.as_mut()[..window::count(&tile) * width]);
            let fetched = self.fetched(&pieces);
            self.work.sums.add_inputs(view, &tile, &fetched)?;
            view.fill(&tile, &fetched, bytes)?;
            tiles::place(&tile, bytes, &job.window, out);
        }
        Ok(())
    }

    fn fill_window(
        &self,
        view: &View,
        window: &[Range<usize>],
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        if self.schedule.is_into_model && bypassing_cache_pays() {
            view.fill_past_cache(window, fetched, out)
        } else {
            view.fill(window, fetched, out)
        }
    }

    /// Reads a job's bytes to their place with no copy in between, and says whether it could. `is_alone` says that
    /// its batch has no other job.
    fn read_straight(&self, job: &Job<'_>, is_alone: bool, out: &mut [u8]) -> Result<bool> {
        let Some(((storage, range), start)) = self.straight_run(job, is_alone)? else { return Ok(false) };
        let (frame, offset, is_stopped) = (storage.frame(), start + range.start, || self.work.is_stopped());
        if self.work.sums.wants(storage, &range) {
            let mut sum = storage.new_sum();
            frame.read_inspecting(offset, out, &is_stopped, |bytes| sum.update(bytes))?;
            self.work.sums.add(storage, range, sum, &Fetched::default())?;
        } else {
            frame.read(vec![(offset, out)], &is_stopped)?;
        }
        Ok(true)
    }

    /// The job's bytes, if they are one long run of a file, and where in its frame their storage's data starts.
    fn straight_run<'t>(&self, job: &Job<'t>, is_alone: bool) -> Result<Option<(Run<'t>, u64)>> {
        if job.len < SHORTEST_STRAIGHT {
            return Ok(None);
        }
        let run = job.tensor.view().run(&job.window)?;
        let Some((storage, range)) = run.filter(|(storage, _)| !storage.is_packed()) else { return Ok(None) };
        let frame = storage.frame();
        let start = if frame.disk().is_some() && !self.schedule.policy.is_cold {
            Some(Fetched::default().start(storage)?)
        } else {
            // Requests for other jobs, or for the header, would have to wait for this one. A plan sends them together.
            storage.known_start().filter(|_| frame.source().is_some() && is_alone)
        };
        Ok(start.map(|start| ((storage, range), start)))
    }
}
