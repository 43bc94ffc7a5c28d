//! Plans, fetches and fills one batch of jobs after another.

use super::fetch::{Manner, Scratch};
use super::plan::Plan;
use super::schedule::Job;
use super::whole::Whole;
use super::work::Work;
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
            return jobs.try_for_each(|(job, out)| self.fill_from(job, &Fetched::default(), out));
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
            let (view, here) = (job.tensor.view(), |error: Error| job.tensor.here(error));
            if let Some(((storage, range), start)) =
                straight_run(job, manner, is_alone, &base).map_err(here)?
            {
                storage.frame().read(vec![(start + range.start, &mut *out)], &is_stopped).map_err(here)?;
                self.work
                    .sums
                    .as_ref()
                    .map_or(Ok(()), |sums| sums.add(storage, range, Some(out)))
                    .map_err(here)?;
                continue;
            }
            if job.whole.is_none() {
                view.inputs(&job.window, &mut |storage, range| plan.add(storage, range)).map_err(here)?;
            }
            planned.push((job, out));
        }
        let Some((first, _)) = planned.first() else { return Ok(()) };
        plan.join();
        self.scratch.fetch(&plan, manner, &is_stopped).map_err(|error| first.tensor.here(error))?;
        let pieces = self.scratch.pieces();
        for (job, out) in planned {
            let Some(whole) = &job.whole else {
                self.fill_from(job, &Fetched { pieces: &pieces, ..base }, out)?;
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
        Ok(())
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
            view.fill(&job.window, fetched, out)
        };
        fill().and(checked).map_err(|error| job.tensor.here(error))
    }
}

/// The run that a job's output can be read from without a copy in between, and where its storage's data starts.
fn straight_run<'t>(
    job: &Job<'t>,
    manner: Manner,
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
        Some(_) if manner.avoids_maps && !manner.is_cold => Some(fetched.start(storage)?),
        // A second request would have to wait for the first, and so would one for the header.
        None if storage.frame().source().is_some() && is_alone => storage.known_start(),
        _ => None,
    };
    Ok(start.map(|start| ((storage, range), start)))
}
