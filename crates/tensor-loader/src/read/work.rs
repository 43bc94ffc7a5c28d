//! What the threads of one call share: its settings, its progress, and whether it has failed.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::expansion::check_expansion;
use super::fetch::DirectIo;
use super::options::ReadOptions;
use super::shared::Spares;
use super::sums::Sums;
use crate::context::Context;
use crate::error::{bail, error};
use crate::options::Observer;
use crate::source::{Cursors, Decoding, Fetched, Piece};
use crate::{Error, Progress, Result, Tensor, threads};

/// Bytes between two reports of progress.
const REPORT: u64 = 4 << 20;

pub(crate) struct Work {
    threads: usize,
    observer: Option<Arc<Observer>>,
    pub(super) direct_io: DirectIo,
    pub(super) in_flight_bytes: usize,
    pub(super) sums: Sums,
    pub(super) cursors: Cursors,
    pub(super) decoding: Decoding,
    pub(super) spares: Spares,
    total: u64,
    done: AtomicU64,
    /// How it ended, if early. The first cause counts, since it may bring about others.
    end: OnceLock<Result<()>>,
}

impl Work {
    /// The work of producing `total` bytes from the inputs with these contexts.
    pub(crate) fn new<'c>(
        options: &ReadOptions,
        contexts: impl Iterator<Item = &'c Arc<Context>>,
        total: u64,
    ) -> Self {
        let (mut threads, mut observer, mut direct_io) = (None, None, true);
        for opened in contexts.map(|context| &context.options) {
            threads = threads.or((opened.threads > 0).then_some(opened.threads));
            observer = observer.or(opened.observer.as_ref());
            direct_io &= opened.direct_io;
        }
        let threads = options.threads.or(threads).unwrap_or(0);
        Self {
            threads,
            observer: options.observer.as_ref().or(observer).cloned(),
            direct_io: options.direct_io.unwrap_or(direct_io.into()),
            in_flight_bytes: options.in_flight_bytes,
            sums: Sums::default(),
            cursors: Cursors::default(),
            decoding: Decoding::new(threads::at_most(threads, threads::cores()), total),
            spares: Spares::default(),
            total,
            done: AtomicU64::new(0),
            end: OnceLock::new(),
        }
    }

    /// The work of reading all of `tensors`, once they are known to have data.
    pub(super) fn on(options: &ReadOptions, tensors: &[&Tensor]) -> Result<Self> {
        for tensor in tensors {
            tensor.view().require_data().map_err(|error| tensor.here(error))?;
        }
        let total = tensors.iter().fold(0u64, |total, tensor| total.saturating_add(tensor.byte_len_u64()));
        Ok(Self::new(options, tensors.iter().map(|tensor| tensor.context()), total))
    }

    /// As [`on`](Self::on), and checks [`Limit::Expansion`](crate::Limit::Expansion). A call that fills the
    /// caller's memory needs no such check, since that memory bounds it.
    pub(crate) fn within_limits(options: &ReadOptions, tensors: &[&Tensor]) -> Result<Self> {
        let work = Self::on(options, tensors)?;
        check_expansion(tensors.iter().copied()).map(|()| work)
    }

    /// An observer for a read that comes before this work. It can cancel, but makes no progress.
    pub(super) fn waiting_observer(&self) -> impl Fn(Progress) -> ControlFlow<()> + use<> {
        let (observer, total) = (self.observer.clone(), self.total);
        move |_| {
            observer
                .as_ref()
                .map_or(ControlFlow::Continue(()), |observer| observer(Progress { done: 0, total }))
        }
    }

    /// The most threads that may be used, or 0 for any number.
    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn threads_at_most(&self, wanted: usize) -> usize {
        threads::at_most(self.threads, wanted)
    }

    pub(super) fn total(&self) -> u64 {
        self.total
    }

    fn wants_to_stop(&self, done: u64) -> bool {
        let progress = Progress { done, total: self.total.max(done) };
        self.observer.as_ref().is_some_and(|observer| observer(progress).is_break())
    }

    pub(crate) fn advance(&self, bytes: usize) -> Result<()> {
        if self.observer.is_none() {
            return Ok(());
        }
        let before = self.done.fetch_add(bytes as u64, Relaxed);
        let done = before + bytes as u64;
        if (done / REPORT != before / REPORT || done == self.total) && self.wants_to_stop(done) {
            bail!(Cancelled, "cancelled");
        }
        Ok(())
    }

    /// Tells all threads to stop.
    pub(super) fn end(&self, outcome: Result<(), Error>) {
        let _ = self.end.set(outcome);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    /// As [`has_ended`](Self::has_ended), for a thread that makes no progress and so must ask the observer.
    pub(super) fn is_stopped(&self) -> bool {
        if !self.has_ended() && self.wants_to_stop(self.done.load(Relaxed)) {
            self.end(Err(error!(Cancelled, "cancelled")));
        }
        self.has_ended()
    }

    /// The outcome of the call, once its threads are done. Checks the storages that are still only partly checked.
    pub(super) fn finish(&self) -> Result<()> {
        if let Some(outcome) = self.end.get() {
            return outcome.clone();
        }
        self.finish_passes()?;
        self.sums.finish()
    }

    /// Inflates to their ends the storages and chunks that were read only in part.
    pub(super) fn finish_passes(&self) -> Result<()> {
        self.cursors.finish()?;
        self.decoding.finish()
    }

    /// The `pieces` of a plan, for filling its windows.
    pub(super) fn fetched<'f>(&'f self, pieces: &'f [Piece<'f>], is_in_order: bool) -> Fetched<'f> {
        let cursors = is_in_order.then_some(&self.cursors);
        Fetched { pieces, is_planned: true, borrows_maps: false, cursors, decoding: Some(&self.decoding) }
    }
}

/// Runs its function if the thread unwinds, so that others do not wait for it.
pub(super) struct OnPanic<F: FnMut()>(pub(super) F);

impl<F: FnMut()> Drop for OnPanic<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            (self.0)();
        }
    }
}
