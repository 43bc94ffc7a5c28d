//! Cuts tensors into jobs, and puts them in the order in which their bytes lie.

use std::iter::Peekable;
use std::sync::Arc;

use super::access::Access;
use super::fetch::CachePolicy;
use super::order::Order;
use super::shared::SharedInputs;
use super::survey::{Scattered, Sizes, Survey, scaled};
use super::tiles::Tiling;
use super::work::Work;
use crate::offsets::capped;
use crate::view::window::{self, Window};
use crate::{Result, Tensor, threads};

/// Bytes that a thread takes at a time. Less than two of these is not worth starting a thread for.
pub(super) const BATCH: usize = 4 << 20;
/// The same for a stream, whose buffers are used again and so can stay in the processor's cache.
const CACHED_BATCH: usize = 512 << 10;
const SMALLEST_BATCH: usize = 4 << 10;

/// A window of a tensor that is consecutive in the output.
pub(super) struct Job<'t> {
    pub(super) tensor: &'t Tensor,
    /// The tensor's place among those of the call.
    pub(super) index: usize,
    pub(super) window: Window,
    /// In bytes of the output.
    pub(super) offset: u64,
    pub(super) len: usize,
    /// About how many bytes it needs from files.
    pub(super) fetched: usize,
    pub(super) fetch: Fetch,
    /// Whether it goes on inflating where the job before it left off.
    pub(super) resumes: bool,
}

/// How a job gets its inputs.
#[derive(Clone)]
pub(super) enum Fetch {
    /// Along with those of its neighbours.
    WithBatch,
    Shared(Arc<SharedInputs>),
    Tiled(Tiling),
}

pub(super) struct Schedule<'t> {
    tensors: &'t [&'t Tensor],
    pub(super) policy: CachePolicy,
    /// Whether fetching waits for a disk or a source.
    pub(super) waits: bool,
    /// Whether jobs are delivered in order, so that inflating can go on where the last one ended.
    pub(super) is_in_order: bool,
    /// Whether the output is much of the caller's memory. Unlike fresh pages and reused buffers, that is not in
    /// the processor's cache.
    pub(super) is_into_model: bool,
    pub(super) threads: usize,
    batch: usize,
    order: Order<'t>,
}

impl<'t> Schedule<'t> {
    /// For jobs that each have their own place in memory.
    pub(super) fn in_place(
        tensors: &'t [&'t Tensor],
        work: &'t Work,
        access: Access,
        is_into_model: bool,
    ) -> Result<Self> {
        Ok(Self { is_into_model, ..Self::new(tensors, work, access, None, false)? })
    }

    /// For jobs that go through buffers of `len` bytes.
    pub(super) fn buffered(
        tensors: &'t [&'t Tensor],
        work: &'t Work,
        access: Access,
        len: usize,
        keeps_order: bool,
    ) -> Result<Self> {
        Self::new(tensors, work, access, Some(len), keeps_order)
    }

    fn new(
        tensors: &'t [&'t Tensor],
        work: &'t Work,
        access: Access,
        buffer: Option<usize>,
        keeps_order: bool,
    ) -> Result<Self> {
        let (total, waits) = (capped(work.total()), access.waits());
        // Quantizing a weight takes about as long as copying 8 bytes, or much longer.
        let meters = tensors.iter().filter_map(|tensor| tensor.view().meter());
        let quantizing = meters.fold(0usize, |all, meter| all.saturating_add(capped(meter.weight_count)));
        let mut batch = buffer.unwrap_or(if quantizing > 0 { CACHED_BATCH } else { BATCH });
        let mut threads = total.max(quantizing.saturating_mul(8)) / BATCH;
        if waits {
            // A small read is spread over all requests too, as long as each is worth its wait.
            let fair = (total / access.requests().max(1)).max(BATCH / 8);
            batch = batch
                .min(fair)
                .min(work.in_flight_bytes / access.requests().max(1))
                .max(SMALLEST_BATCH.min(batch));
            // Slices can be small and yet lie far apart, so each may need a request of its own.
            let batches = total.div_ceil(batch).max(tensors.len().min(total / SMALLEST_BATCH));
            threads = batches.min(access.requests().max(threads::cores())).min(work.in_flight_bytes / batch);
        } else {
            batch = buffer.map_or(batch, |len| len.min(CACHED_BATCH));
            threads = if threads > 1 { threads.min(threads::cores()) } else { 1 };
        }
        let threads = work.threads_at_most(threads);

        let sizes = Sizes { batch, buffer, per_thread: total / threads, waits };
        let order = Order::new(tensors, work, sizes, threads, keeps_order)?;
        let policy = CachePolicy { is_cold: access.is_cold, direct_io: work.direct_io };
        Ok(Self {
            tensors,
            policy,
            waits,
            is_in_order: buffer.is_some(),
            is_into_model: false,
            threads,
            batch,
            order,
        })
    }

    /// The jobs of one tensor follow each other. An empty tensor has one empty job.
    pub(super) fn jobs(&self) -> impl Iterator<Item = Job<'t>> + Send + use<'t, '_> {
        self.order.surveys().flat_map(|(index, survey)| {
            let (tensor, mut end) = (self.tensors[index], 0);
            let (whole, width, total) = (tensor.view().whole(), tensor.dtype().size(), tensor.byte_len_u64());
            // Most tensors of a file with very many are one job, and should not pay for cutting.
            let (only, blocks) = if tensor.len() <= survey.block_len && survey.scattered.is_none() {
                (Some((whole, Fetch::WithBatch)), None)
            } else {
                (None, Some(Box::new(blocks(&whole, &survey))))
            };
            only.into_iter().chain(blocks.into_iter().flatten()).map(move |(window, fetch)| {
                let len = window::count(&window) * width;
                let (offset, size) = (end, len as u64);
                let fetched =
                    capped(if size == total { survey.fetched } else { scaled(survey.fetched, size, total) });
                end += size;
                Job { tensor, index, window, offset, len, fetched, fetch, resumes: survey.resumes }
            })
        })
    }

    /// Takes the next jobs that together make a batch, and for as long as `fits` agrees.
    pub(super) fn batch(
        &self,
        jobs: &mut Peekable<impl Iterator<Item = Job<'t>>>,
        mut fits: impl FnMut(&Job<'t>) -> bool,
    ) -> Vec<Job<'t>> {
        // Each job counts as at least this many bytes, so that a batch of empty tensors ends too.
        const OVERHEAD: usize = 64;
        let (mut cost, cost_of) = (0usize, |job: &Job<'_>| job.len.max(job.fetched));
        std::iter::from_fn(|| {
            let job = jobs
                .next_if(|job| (cost == 0 || cost.saturating_add(cost_of(job)) <= self.batch) && fits(job))?;
            cost = cost.saturating_add(cost_of(&job) + OVERHEAD);
            Some(job)
        })
        .collect()
    }
}

/// The windows of the jobs of a tensor that is not empty, and how each gets its inputs.
fn blocks(whole: &Window, survey: &Survey) -> impl Iterator<Item = (Window, Fetch)> + Send + use<> {
    let (scattered, block_len) = (survey.scattered.as_deref().copied(), survey.block_len);
    let band_len = if let Some(Scattered::Shared { band_len }) = scattered { band_len } else { usize::MAX };
    window::blocks(whole, band_len).flat_map(move |band| {
        let (blocks, count) = (window::blocks(&band, block_len), window::blocks(&band, block_len).count());
        let fetch = match scattered {
            None => Fetch::WithBatch,
            Some(Scattered::Shared { .. }) => Fetch::Shared(Arc::new(SharedInputs::new(band))),
            Some(Scattered::Tiled(tiling)) => Fetch::Tiled(tiling),
        };
        // The last job gets the original, so that nothing but the jobs keeps shared inputs alive.
        blocks.zip(std::iter::repeat_n(fetch, count))
    })
}
