//! One call's worth of reading: its limit, its threads and its progress.

use std::borrow::Borrow;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::context::Context;
use crate::error::bail;
use crate::view::window::{self, Window};
use crate::{Limit, Progress, Result, Tensor};

/// Bytes that a thread takes at a time. Less than two of these is not worth waking a thread for.
pub(super) const PIECE: usize = 4 << 20;

/// A part of a tensor, and where its elements go.
pub(super) type Job<'j> = (&'j Tensor, Window, &'j mut [u8]);

/// Checks that reading all of `tensors` stays within [`Limit::Expansion`].
///
/// Every read checks its own tensors. Call this before a loop over the tensors of a stranger's file, which
/// can list one large tensor under a great many names.
///
/// # Errors
///
/// If together they exceed the limit of the input that they came from.
pub fn check_expansion(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<()> {
    let mut totals: HashMap<*const Context, (Arc<Context>, u64)> = HashMap::default();
    for tensor in tensors {
        let tensor = tensor.borrow();
        if tensor.has_data() {
            let context = tensor.context();
            let (_, total) = totals.entry(Arc::as_ptr(context)).or_insert_with(|| (context.clone(), 0));
            *total = total.saturating_add(tensor.byte_len() as u64);
            context.check(Limit::Expansion, *total).map_err(|error| tensor.here(error))?;
        }
    }
    Ok(())
}

pub(crate) struct Work {
    context: Arc<Context>,
    total: u64,
    done: AtomicU64,
}

impl Work {
    pub(crate) fn new(context: &Arc<Context>, total: u64) -> Self {
        Self { context: context.clone(), total, done: AtomicU64::new(0) }
    }

    /// The work of reading all of `tensors`, by the settings of the first.
    pub(crate) fn on<'t>(tensors: impl Iterator<Item = &'t Tensor> + Clone) -> Result<Self> {
        check_expansion(tensors.clone())?;
        let context = tensors.clone().next().map(Tensor::context).cloned().unwrap_or_default();
        Ok(Self::new(&context, tensors.map(|tensor| tensor.byte_len() as u64).sum()))
    }

    pub(crate) fn threads(&self) -> usize {
        self.context.options.threads
    }

    pub(crate) fn advance(&self, bytes: usize) -> Result<()> {
        let Some(observer) = &self.context.options.observer else { return Ok(()) };
        let before = self.done.fetch_add(bytes as u64, Relaxed);
        let done = before + bytes as u64;
        let is_due = done / PIECE as u64 != before / PIECE as u64 || done == self.total;
        if is_due && observer(Progress { done, total: self.total.max(done) }).is_break() {
            bail!(Cancelled, "cancelled");
        }
        Ok(())
    }

    pub(super) fn jobs<'j>(
        tensor: &'j Tensor,
        window: &[Range<usize>],
        out: &'j mut [u8],
    ) -> impl Iterator<Item = Job<'j>> + Send + use<'j> {
        let width = tensor.dtype().size();
        let most =
            if out.len() <= PIECE { usize::MAX } else { tensor.view().block_len(window, PIECE / width) };
        window::split(window, most, width, out).map(move |(block, out)| (tensor, block, out))
    }

    /// Does `jobs`, which fill `bytes` in all, on as many threads as that is worth.
    pub(super) fn run<'j>(&self, bytes: usize, jobs: impl Iterator<Item = Job<'j>> + Send) -> Result<()> {
        let queue = Mutex::new((jobs, Ok(())));
        let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let next = || match &mut *lock() {
            (jobs, Ok(())) => jobs.next(),
            (_, Err(_)) => None,
        };
        let drain = || {
            while let Some((tensor, window, out)) = next() {
                let filled = tensor.view().fill(&window, out).map_err(|error| tensor.here(error));
                if let Err(error) = filled.and_then(|()| self.advance(out.len())) {
                    lock().1 = Err(error);
                }
            }
        };
        let worthwhile = if self.threads() == 0 { bytes / PIECE } else { self.threads().min(bytes / PIECE) };
        if worthwhile < 2 {
            drain();
        } else {
            rayon::in_place_scope(|scope| {
                for _ in 1..worthwhile.min(rayon::current_num_threads()) {
                    scope.spawn(|_| drain());
                }
                drain();
            });
        }
        queue.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}
