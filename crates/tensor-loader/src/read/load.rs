//! Reading many tensors into memory at once.

use std::borrow::Borrow;
use std::sync::Mutex;

use super::access::Access;
use super::options::ReadOptions;
use super::pager::Pager;
use super::schedule::Schedule;
use super::slabs::{self, Slabs};
use super::work::{OnPanic, Work};
use super::worker::Worker;
use crate::source::memory::OwnedBytes;
use crate::tensor::Views;
use crate::threads::{self, lock};
use crate::{Result, Tensor};

/// More of the caller's memory than this is taken to be a model, which is not in the processor's cache.
const SMALLEST_MODEL: u64 = 64 << 20;

/// Reads tensors into memory of their own: row-major, little-endian and aligned, on all cores.
///
/// The result is in the same order and no longer depends on the file. Tied tensors stay tied and are read
/// once. Quantized tensors keep their scales, sparse ones become dense, and `meta` tensors stay as they
/// are. Neighbours share allocations of about 64 MiB, each of which is freed with the last of its tensors.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use tensor_loader::{DType, Weights};
///
/// let weights = Weights::open(path)?;
/// let halves: Vec<_> = weights.tensors().map(|tensor| tensor.cast(DType::Float16)).collect::<Result<_, _>>()?;
/// for tensor in tensor_loader::load(halves)? {
///     assert!(matches!(tensor.values::<half::f16>()?, std::borrow::Cow::Borrowed(_)));
/// }
/// # Ok::<(), tensor_loader::Error>(())
/// ```
///
/// # Errors
///
/// If a storage is damaged or fails its checksum, its file has changed since it was opened, the tensors together
/// exceed [`Limit::Expansion`](crate::Limit::Expansion), or memory runs out.
pub fn load(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<Vec<Tensor>> {
    ReadOptions::new().load(tensors)
}

pub(super) fn collect(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Vec<Tensor> {
    tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect()
}

impl ReadOptions {
    /// As [`load`](crate::load), with these settings.
    ///
    /// # Errors
    ///
    /// As [`load`](crate::load).
    pub fn load(&self, tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<Vec<Tensor>> {
        let (tensors, mut views) = (collect(tensors), Views::default());
        let numbers: Vec<_> =
            tensors.iter().map(|tensor| tensor.has_data().then(|| views.number(tensor) as u32)).collect();
        let work = Work::within_limits(self, &views.distinct)?;
        // Scales are small, so they are read first and do not count as progress.
        let scales = match slabs::scales(&tensors)? {
            none if none.is_empty() => Vec::new(),
            scales => self.clone().on_progress(work.waiting_observer()).load_owned(scales)?,
        };
        load_slabs(&work, &views.distinct)?.assemble(&tensors, &numbers, scales)
    }

    /// Reads each tensor into memory that is its alone and may be written, such as a runtime takes over.
    /// Tied tensors each get their own.
    ///
    /// # Errors
    ///
    /// As [`load`](crate::load), and if a tensor has no data.
    pub fn load_owned(
        &self,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<Vec<OwnedBytes>> {
        let tensors = collect(tensors);
        let tensors: Vec<_> = tensors.iter().collect();
        load_slabs(&Work::within_limits(self, &tensors)?, &tensors).map(Slabs::into_owned)
    }

    /// Reads each tensor into the caller's memory beside it, such as pinned or shared memory or an arena.
    ///
    /// # Errors
    ///
    /// If a buffer has another size than its tensor or a tensor has no data, before anything is written. If
    /// a storage is damaged or its file has changed, after which the buffers may hold anything.
    pub fn load_into<'o>(
        &self,
        pairs: impl IntoIterator<Item = (impl Borrow<Tensor>, &'o mut [u8])>,
    ) -> Result<()> {
        let (tensors, outs): (Vec<_>, Vec<_>) =
            pairs.into_iter().map(|(tensor, out)| (tensor.borrow().clone(), out)).unzip();
        self.fill_places(&tensors.iter().collect::<Vec<_>>(), outs, None)
    }

    pub(super) fn fill_places(
        &self,
        tensors: &[&Tensor],
        outs: Vec<&mut [u8]>,
        pager: Option<&Pager>,
    ) -> Result<()> {
        tensors.iter().zip(&outs).try_for_each(|(tensor, out)| tensor.require_size(out.len()))?;
        fill(&Work::on(self, tensors)?, tensors, outs, pager)
    }
}

fn load_slabs(work: &Work, tensors: &[&Tensor]) -> Result<Slabs> {
    let mut slabs = Slabs::allocate(tensors)?;
    let pager = slabs.pager();
    fill(work, tensors, slabs.places().collect(), Some(&pager)).map(|()| slabs)
}

/// Fills each of `outs` with its tensor, on as many threads as that is worth. Fresh memory comes with a `pager`.
fn fill(work: &Work, tensors: &[&Tensor], outs: Vec<&mut [u8]>, pager: Option<&Pager>) -> Result<()> {
    let is_into_model = pager.is_none() && work.total() > SMALLEST_MODEL;
    let schedule = Schedule::in_place(tensors, work, Access::sample(tensors, work)?, is_into_model)?;
    let queue = Mutex::new((schedule.jobs().peekable(), outs));
    let drain = || {
        let _guard = OnPanic(|| work.end(Ok(())));
        let mut worker = Worker::new(work, &schedule);
        while !work.has_ended() {
            let (jobs, outs) = {
                let (jobs, outs) = &mut *lock(&queue);
                let jobs = schedule.batch(jobs, |_| true);
                let outs: Vec<_> =
                    jobs.iter().filter_map(|job| outs[job.index].split_off_mut(..job.len)).collect();
                (jobs, outs)
            };
            if jobs.is_empty() {
                break;
            }
            pager.inspect(|pager| pager.prepare(&outs));
            let filled = worker.fill(&jobs, outs.into_iter());
            if let Err(error) = filled.and_then(|()| work.advance(jobs.iter().map(|job| job.len).sum())) {
                work.end(Err(error));
            }
        }
    };
    threads::with_helpers(schedule.threads - 1, drain, drain);
    work.finish()
}
