//! Looks at where one tensor's inputs lie, and decides how to cut it into jobs and how to fetch for them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::plan::Plan;
use super::shared::BAND;
use super::sums::Sums;
use super::tiles::Tiling;
use crate::Result;
use crate::offsets::{FileRange, capped};
use crate::source::Storage;
use crate::view::View;
use crate::view::window::{self, Window};

/// Bytes that are fetched and then converted while they are still in the processor's cache.
pub(super) const CACHED_FETCH: usize = 256 << 10;

/// How one tensor is best read.
#[derive(Clone, Default)]
pub(super) struct Survey {
    /// The file and the offset of its longest input.
    pub(super) position: (usize, u64),
    /// How many bytes it needs from files.
    pub(super) fetched: u64,
    /// The most elements in a job.
    pub(super) block_len: usize,
    /// Set if fetching for each job alone would take the same bytes again and again, or tiny runs of them.
    pub(super) scattered: Option<Box<Scattered>>,
    /// Whether a job goes on inflating where an earlier one left off.
    pub(super) resumes: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Scattered {
    /// The jobs within each band of this many elements share their inputs.
    Shared { band_len: usize },
    /// Each job is large, and fetches tile by tile.
    Tiled(Tiling),
}

const WHOLE: Scattered = Scattered::Shared { band_len: usize::MAX };

/// What the call allows its jobs.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// Bytes that a thread takes at a time.
    pub(super) batch: usize,
    /// The longest job, if jobs go through buffers.
    pub(super) buffer: Option<usize>,
    /// Each thread's part of the whole call, in bytes.
    pub(super) per_thread: usize,
    /// Whether fetching waits for a disk or a source.
    pub(super) waits: bool,
}

/// `value * numerator / denominator`, without overflow.
pub(super) fn scaled(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1)))
        .try_into()
        .unwrap_or(u64::MAX)
}

fn first_block(view: &View, block_len: usize) -> Window {
    window::blocks(&view.whole(), block_len).next().unwrap_or_default()
}

impl Survey {
    /// Also announces to `sums` what the tensor will read.
    pub(super) fn of(view: &View, sizes: Sizes, sums: &Sums) -> Result<Self> {
        let (mut survey, mut plan, mut longest) = (Self::default(), Plan::default(), 0);
        let (mut is_deflated, mut is_partly_inflated) = (false, false);
        // The storages with a CRC, how many bytes of each are read, and whether those come as one whole run.
        let mut summed = SmallVec::<[(Arc<Storage>, u64, bool); 2]>::new();
        view.inputs(&view.whole(), &mut |storage, range| {
            if range.size() > longest {
                let within =
                    if storage.is_packed() { range.start.min(storage.frame().len()) } else { range.start };
                (longest, survey.position) =
                    (range.size(), (storage.frame().file_id(), storage.frame().start() + within));
            }
            is_deflated |= storage.is_deflated();
            is_partly_inflated |= storage.is_deflated() && range.size() < storage.len();
            match summed.last_mut() {
                _ if storage.checked_by().is_none() => {}
                Some((last, len, _)) if last.id() == storage.id() => *len = len.saturating_add(range.size()),
                _ => summed.push((
                    storage.clone(),
                    range.size(),
                    storage.awaits_crc() && storage.is_whole(&range),
                )),
            }
            plan.add(storage, range);
        })?;
        plan.join();
        survey.fetched = plan.bytes();
        survey.block_len = block_len(view, survey.fetched, sizes)?;
        let is_cut = survey.block_len < view.len();
        for (storage, len, _) in summed.iter().filter(|(_, _, is_whole)| is_cut || !is_whole) {
            sums.expect(storage, *len);
        }
        survey.resumes = sizes.buffer.is_some() && (is_partly_inflated || is_deflated && is_cut);
        if is_cut && is_scattered(view, &plan, survey.block_len)? {
            let scattered = if is_deflated { WHOLE } else { survey.arrange(view, &plan, sizes)? };
            survey.scattered = Some(Box::new(scattered));
        }
        Ok(survey)
    }

    /// Chooses how to fetch a scattered tensor. Only a local one can be read in many short runs.
    fn arrange(&mut self, view: &View, plan: &Plan, sizes: Sizes) -> Result<Scattered> {
        let (is_local, is_large) = (plan.is_local(), self.fetched > BAND as u64);
        if (!is_local || sizes.waits) && !is_large {
            return Ok(WHOLE);
        }
        // Tiles cost a second copy of the output, which does not pay for packed codes that expand many times.
        if is_local && sizes.buffer.is_none() && view.byte_len_u64() / 2 <= self.fetched {
            let block_len = long_block_len(view, plan, self.block_len, sizes.per_thread)?;
            if let Some(tiling) = Tiling::choose(view, &first_block(view, block_len))? {
                self.block_len = block_len;
                return Ok(Scattered::Tiled(tiling));
            }
        }
        // Each band may take a system call for every row of the input, so their number is bounded.
        let band_len = capped(scaled(view.len_u64(), BAND as u64, self.fetched).max(view.len_u64() / 16))
            .max(self.block_len);
        let band = is_large.then(|| Plan::of(view, &first_block(view, band_len))).transpose()?;
        let saves_memory = band.is_some_and(|band| {
            band.bytes() < self.fetched / 4 * 3 && (is_local || band.spans().len() <= plan.spans().len() + 1)
        });
        Ok(if saves_memory { Scattered::Shared { band_len } } else { WHOLE })
    }
}

/// The most elements in a job of `view`, which needs `fetched` bytes from files in all.
fn block_len(view: &View, fetched: u64, sizes: Sizes) -> Result<usize> {
    let (Sizes { batch, buffer, waits, .. }, width, len) = (sizes, view.dtype().size(), view.byte_len_u64());
    if capped(len.max(fetched)) <= batch.min(CACHED_FETCH) {
        return Ok(usize::MAX);
    }
    // A job that waits fetches a whole batch in one request, and so does one that is read straight to its place.
    let fetch_len = if waits || view.run(&view.whole())?.is_some() { batch } else { batch.min(CACHED_FETCH) };
    let most = if waits { buffer.unwrap_or(8 * batch) } else { batch };
    // A few columns of a distant matrix are little output for much input, which must stay within a batch.
    let least = if waits { 0 } else { batch / 64 };
    let wanted = (capped(scaled(fetch_len as u64, len, fetched)).max(least).min(most) / width).max(1);
    let best = if capped(len) <= wanted * width { wanted } else { view.block_len(&view.whole(), wanted) };
    Ok(best.min(buffer.map_or(usize::MAX, |buffer| buffer / width)))
}

/// Judges by the first job whether the jobs, each fetching alone, would do much more work than `whole` takes.
fn is_scattered(view: &View, whole: &Plan, block_len: usize) -> Result<bool> {
    let first = first_block(view, block_len);
    let (jobs, first) = (view.len_u64().div_ceil(window::count_u64(&first)), Plan::of(view, &first)?);
    let fetches_again = first.bytes().saturating_mul(jobs - 1) / 3 * 2 > whole.bytes();
    let is_splintered = (first.spans().len() as u64).saturating_mul(jobs)
        > 2 * whole.spans().len() as u64 + jobs.saturating_mul(64);
    Ok(fetches_again || is_splintered)
}

/// Doubles `block_len` until the jobs' inputs come in runs that are worth a system call each, or until there
/// would be too few jobs for the threads.
fn long_block_len(view: &View, whole: &Plan, mut block_len: usize, per_thread: usize) -> Result<usize> {
    while block_len < view.len() && block_len <= per_thread / view.dtype().size() / 2 {
        let first = first_block(view, block_len);
        if scaled(Plan::of(view, &first)?.cost(), view.len_u64(), window::count_u64(&first)) / 4 * 3
            <= whole.cost()
        {
            break;
        }
        block_len *= 2;
    }
    Ok(block_len)
}
