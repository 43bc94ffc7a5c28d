//! Plans, fetches and fills one batch of jobs after another.

use super::fetch::{Manner, Scratch};
use super::plan::Plan;
use super::schedule::Job;
use super::whole::Whole;
use super::work::Work;
use crate::kernels::bypassing_cache_pays;
use crate::source::Fetched;
use crate::view::Run;
use crate::{Error, Result};

/// A shorter run shares a request with its neighbours, and is copied from there.
const SHORTEST_STRAIGHT: usize = 256 << 10;

pub(super) struct Worker<'w> {
    work: &'w Work,
    manner: Option<Manner>,
    scratch: Scratch,
}

impl<'w> Worker<'w> {
    pub(super) fn new(work: &'w Work, manner: Option<Manner>) -> Self {
        Self { work, manner, scratch: Scratch::default() }
    }

    /// Fills each of `outs` with the window of its job.
    pub(super) fn fill<'o>(
        &mut self,
        jobs: &[Job<'_>],
        outs: impl Iterator<Item = &'o mut [u8]>,
    ) -> Result<()> {
        let mut jobs = jobs.iter().zip(outs);
        let Some(manner) = self.manner else {
            let fetched = Fetched::default();
            return jobs.try_for_each(|(job, out)| match self.read_straight(job, false, &fetched, out)? {
                true => Ok(()),
                false => self.fill_from(job, &fetched, out),
            });
        };
        let is_stopped = || self.work.is_stopped();
        let base = Fetched {
            pieces: &[],
            is_planned: true,
            avoids_maps: manner.avoids_maps,
            cursors: manner.is_in_order.then_some(&self.work.cursors),
        };
        let is_alone = jobs.size_hint().1 == Some(1);
        let (mut plan, mut planned) = (Plan::default(), Vec::new());
        for (job, out) in jobs {
            if self.read_straight(job, is_alone, &base, out)? {
                continue;
            }
            if job.whole.is_none() {
                let named =
                    job.tensor.view().inputs(&job.window, &mut |storage, range| plan.add(storage, range));
                named.map_err(|error| job.tensor.here(error))?;
            }
            planned.push((job, out));
        }
        let Some((first, _)) = planned.first() else { return Ok(()) };
        plan.join();
        // Converting from a map saves a copy. Its pages leave the process again after the batch.
        let borrowed = (manner.is_into_model && !manner.is_cold).then_some(&plan);
        let avoids_maps = manner.avoids_maps && borrowed.is_none();
        borrowed
            .map_or(Ok(()), Plan::check_maps)
            .and_then(|()| self.scratch.fetch(&plan, Manner { avoids_maps, ..manner }, &is_stopped))
            .map_err(|error| first.tensor.here(error))?;
        let pieces = self.scratch.pieces();
        for (job, out) in planned {
            let Some(whole) = &job.whole else {
                self.fill_from(job, &Fetched { pieces: &pieces, avoids_maps, ..base }, out)?;
                continue;
            };
            let (view, here) = (job.tensor.view(), |error: Error| job.tensor.here(error));
            let fetch =
                || Whole::fetch(Plan::of(view, &view.whole())?, manner, &self.work.spares, &is_stopped);
            whole
                .get_or_make(fetch)
                .map_err(here)?
                .lend(base, |fetched| self.fill_from(job, fetched, out))?;
        }
        borrowed.inspect(|plan| plan.release_maps());
        Ok(())
    }

    /// Reads a job's bytes to their place, if they are one long run of a file. From the system's cache, that is
    /// faster than mapping them to copy them once.
    fn read_straight(
        &self,
        job: &Job<'_>,
        is_alone: bool,
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<bool> {
        let mut read = || {
            let is_cold = self.manner.is_some_and(|manner| manner.is_cold);
            let Some(((storage, range), start)) = straight_run(job, is_cold, is_alone, fetched)? else {
                return Ok(false);
            };
            storage.frame().read(vec![(start + range.start, &mut *out)], &|| self.work.is_stopped())?;
            self.work.sums.as_ref().map_or(Ok(()), |sums| sums.add(storage, range, Some(out))).map(|()| true)
        };
        read().map_err(|error| job.tensor.here(error))
    }

    fn fill_from(&self, job: &Job<'_>, fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let view = job.tensor.view();
        let mut checked = Ok(());
        let mut fill = || {
            if let Some(sums) = &self.work.sums {
                view.inputs(&job.window, &mut |storage, range| {
                    if checked.is_ok() && storage.awaits_crc() {
                        checked = fetched
                            .get(storage, range.clone())
                            .and_then(|bytes| sums.add(storage, range, bytes));
                    }
                })?;
            }
            if self.manner.is_some_and(|manner| manner.is_into_model) && bypassing_cache_pays() {
                view.fill_past_cache(&job.window, fetched, out)
            } else {
                view.fill(&job.window, fetched, out)
            }
        };
        fill().and(checked).map_err(|error| job.tensor.here(error))
    }
}

/// The run that a job's output can be read from without a copy in between, and where its storage's data starts.
fn straight_run<'t>(
    job: &Job<'t>,
    is_cold: bool,
    is_alone: bool,
    fetched: &Fetched<'_>,
) -> Result<Option<(Run<'t>, usize)>> {
    if job.len < SHORTEST_STRAIGHT {
        return Ok(None);
    }
    let Some((storage, range)) =
        job.tensor.view().run(&job.window)?.filter(|(storage, _)| !storage.is_packed())
    else {
        return Ok(None);
    };
    let start = match storage.frame().map() {
        Some(_) if !is_cold => Some(fetched.start(storage)?),
        // A second request would have to wait for the first, and so would one for the header.
        None if storage.frame().source().is_some() && is_alone => storage.known_start(),
        _ => None,
    };
    Ok(start.map(|start| ((storage, range), start)))
}
