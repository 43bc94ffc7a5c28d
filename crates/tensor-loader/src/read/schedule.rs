//! Cuts tensors into jobs, and puts them in the order in which their bytes lie.

use std::iter::Peekable;
use std::sync::Arc;

use foldhash::HashMap;

use super::access::Access;
use super::fetch::Manner;
use super::plan::Plan;
use super::whole::Whole;
use super::work::Work;
use crate::source::Cached;
use crate::view::View;
use crate::view::window::{self, Window};
use crate::{Result, Tensor, threads};

/// Bytes that a thread takes at a time. Less than two of these is not worth starting a thread for.
pub(super) const BATCH: usize = 4 << 20;
/// For a buffer that is used again: so little that it stays in the processor's cache.
const CACHED_BATCH: usize = 512 << 10;
const SMALLEST_BATCH: usize = 4 << 10;

/// A window of a tensor that is consecutive in the output.
pub(super) struct Job<'t> {
    pub(super) tensor: &'t Tensor,
    /// The tensor's place among those of the call.
    pub(super) index: usize,
    pub(super) window: Window,
    /// In bytes of the output.
    pub(super) offset: usize,
    pub(super) len: usize,
    /// What it takes of a batch: the bytes that it fetches or makes.
    cost: usize,
    pub(super) whole: Option<Arc<Cached<Whole>>>,
    /// Whether it goes on inflating where the job before it left off.
    pub(super) resumes: bool,
}

/// How one tensor is best read.
#[derive(Clone, Copy, Default)]
struct Survey {
    /// The file and the offset of its longest input.
    position: (usize, usize),
    fetched: usize,
    block_len: usize,
    is_fetched_whole: bool,
    resumes: bool,
}

pub(super) struct Schedule<'t> {
    tensors: &'t [&'t Tensor],
    /// `None` if all bytes are at hand, so that there is nothing to plan.
    pub(super) manner: Option<Manner>,
    pub(super) waits: bool,
    pub(super) threads: usize,
    batch: usize,
    /// The longest job, if jobs go through buffers.
    buffer: Option<usize>,
    surveys: Vec<(usize, Survey)>,
}

impl<'t> Schedule<'t> {
    /// For jobs that each have their own place in memory.
    pub(super) fn in_place(
        tensors: &'t [&'t Tensor],
        work: &Work,
        access: Access,
        is_into_model: bool,
    ) -> Result<Self> {
        let is_planned = access.waits() || work.sums.is_some() || is_into_model;
        let mut schedule = Self::new(tensors, work, access, None);
        // Whoever brings the memory for a model does not expect the process to grow by its file as well.
        let in_place = |manner| Manner { avoids_maps: is_into_model, is_into_model, ..manner };
        schedule.manner = schedule.manner.filter(|_| is_planned).map(in_place);
        if is_planned {
            schedule.survey(false)?;
        }
        Ok(schedule)
    }

    /// For jobs that go through buffers of `len` bytes.
    pub(super) fn buffered(
        tensors: &'t [&'t Tensor],
        work: &Work,
        access: Access,
        len: usize,
        keeps_order: bool,
    ) -> Result<Self> {
        let mut schedule = Self::new(tensors, work, access, Some(len));
        schedule.survey(keeps_order)?;
        Ok(schedule)
    }

    fn new(tensors: &'t [&'t Tensor], work: &Work, access: Access, buffer: Option<usize>) -> Self {
        let total = usize::try_from(work.total()).unwrap_or(usize::MAX);
        let (mut batch, mut threads) = (buffer.unwrap_or(BATCH), total / BATCH);
        if access.waits() {
            // A small read is spread over all requests too, as long as each is worth its wait.
            let fair = (total / access.requests().max(1)).max(BATCH / 8);
            batch = batch
                .min(fair)
                .min(work.in_flight_bytes / access.requests().max(1))
                .max(SMALLEST_BATCH.min(batch));
            // Slices can be small and yet lie far apart.
            let batches = total.div_ceil(batch).max(tensors.len().min(total / SMALLEST_BATCH));
            threads = batches.min(access.requests().max(threads::cores())).min(work.in_flight_bytes / batch);
        } else {
            batch = buffer.map_or(batch, |len| len.min(CACHED_BATCH));
            threads = if threads > 1 { threads.min(threads::cores()) } else { 1 };
        }
        let manner = Manner {
            is_cold: access.is_cold,
            direct_io: work.direct_io,
            avoids_maps: true,
            is_into_model: false,
            is_in_order: buffer.is_some(),
        };
        Self {
            tensors,
            manner: Some(manner),
            waits: access.waits(),
            threads: work.threads_at_most(threads),
            batch,
            buffer,
            surveys: Vec::new(),
        }
    }

    fn survey(&mut self, keeps_order: bool) -> Result<()> {
        // A computed tensor may have to open its pieces before it can name its bytes.
        let is_slow = self.waits && self.tensors.iter().any(|tensor| tensor.view().as_stored().is_none());
        let survey = |tensor: &&Tensor| self.survey_view(tensor.view()).map_err(|error| tensor.here(error));
        let surveys = threads::try_map(self.tensors, if is_slow { self.threads } else { 1 }, survey)?;
        self.surveys = surveys.into_iter().enumerate().collect();
        if !keeps_order {
            // Files come in the order in which the tensors first name them.
            let mut ranks = HashMap::default();
            for (_, Survey { position: (file, _), .. }) in &mut self.surveys {
                let next = ranks.len();
                *file = *ranks.entry(*file).or_insert(next);
            }
            self.surveys.sort_by_key(|(_, survey)| survey.position);
        }
        Ok(())
    }

    fn survey_view(&self, view: &View) -> Result<Survey> {
        let (whole, width, len) = (view.whole(), view.dtype().size(), view.byte_len());
        let (mut survey, mut plan, mut longest) = (Survey::default(), Plan::default(), 0);
        let (mut is_deflated, mut is_partly_inflated) = (false, false);
        view.inputs(&whole, &mut |storage, range| {
            if range.len() > longest {
                let within =
                    if storage.is_packed() { range.start.min(storage.frame().len()) } else { range.start };
                (longest, survey.position) =
                    (range.len(), (storage.frame().file_id(), storage.frame().start() + within));
            }
            is_deflated |= storage.is_deflated();
            is_partly_inflated |= storage.is_deflated() && range.len() < storage.len();
            plan.add(storage, range);
        })?;
        plan.join();
        survey.fetched = plan.bytes();

        // A job fetches about a batch, also if it makes fewer bytes than that, or more while it waits.
        let in_proportion = (self.batch as u128 * len as u128 / survey.fetched.max(1) as u128)
            .min(usize::MAX as u128) as usize;
        let most = if self.waits { self.buffer.unwrap_or(8 * self.batch) } else { self.batch };
        let wanted = (in_proportion.max(self.batch / 64).min(most) / width).max(1);
        survey.block_len = if len <= wanted * width { wanted } else { view.block_len(&whole, wanted) };
        survey.block_len = survey.block_len.min(self.buffer.map_or(usize::MAX, |buffer| buffer / width));

        let first = window::blocks(&whole, survey.block_len).next().filter(|first| *first != whole);
        survey.resumes = self.buffer.is_some() && (is_partly_inflated || is_deflated && first.is_some());
        if let Some(first) = first {
            let (jobs, first) = (view.len().div_ceil(window::count(&first)), Plan::of(view, &first)?);
            let fetches_again = first.bytes().saturating_mul(jobs - 1) / 3 * 2 > survey.fetched;
            let is_splintered =
                first.spans().len().saturating_mul(jobs) > 2 * plan.spans().len() + jobs.saturating_mul(64);
            survey.is_fetched_whole = fetches_again || is_splintered;
        }
        Ok(survey)
    }

    /// The jobs of one tensor follow each other. An empty tensor has one empty job.
    pub(super) fn jobs(&self) -> impl Iterator<Item = Job<'t>> + Send + use<'t, '_> {
        (0..self.tensors.len()).flat_map(|place| {
            let (index, survey) = self
                .surveys
                .get(place)
                .copied()
                .unwrap_or_else(|| (place, self.unplanned(self.tensors[place].view())));
            let tensor = self.tensors[index];
            let (view, width, total) = (tensor.view(), tensor.dtype().size(), tensor.byte_len());
            let whole = survey.is_fetched_whole.then(Arc::default);
            let (only, blocks) = if total / width <= survey.block_len {
                (Some(view.whole()), None)
            } else {
                (None, Some(window::blocks(&view.whole(), survey.block_len)))
            };
            only.into_iter().chain(blocks.into_iter().flatten()).scan(0, move |offset, window| {
                let len = window::count(&window) * width;
                let fetched = if len == total {
                    survey.fetched
                } else {
                    (survey.fetched as u128 * len as u128 / total as u128) as usize
                };
                let offset = std::mem::replace(offset, *offset + len);
                Some(Job {
                    tensor,
                    index,
                    window,
                    offset,
                    len,
                    cost: len.max(fetched),
                    whole: whole.clone(),
                    resumes: survey.resumes,
                })
            })
        })
    }

    fn unplanned(&self, view: &View) -> Survey {
        let block_len = if view.byte_len() <= self.batch {
            usize::MAX
        } else {
            view.block_len(&view.whole(), self.batch / view.dtype().size())
        };
        Survey { block_len, ..Survey::default() }
    }

    /// Takes the next jobs that together make a batch, and for as long as `fits` agrees.
    pub(super) fn batch(
        &self,
        jobs: &mut Peekable<impl Iterator<Item = Job<'t>>>,
        mut fits: impl FnMut(&Job<'t>) -> bool,
    ) -> Vec<Job<'t>> {
        // Each costs something, so that a batch of empty tensors ends too.
        const OVERHEAD: usize = 64;
        let mut cost = 0usize;
        std::iter::from_fn(|| {
            let job =
                jobs.next_if(|job| (cost == 0 || cost.saturating_add(job.cost) <= self.batch) && fits(job))?;
            cost = cost.saturating_add(job.cost + OVERHEAD);
            Some(job)
        })
        .collect()
    }
}
