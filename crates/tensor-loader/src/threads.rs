//! Threads that live for one call. With no pool to inherit, they also work in a forked child.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::Result;
use crate::error::try_all;

/// How many threads the rayon pool has that the caller is in, if any.
#[cfg(feature = "rayon")]
fn callers_pool() -> Option<usize> {
    rayon::current_thread_index().map(|_| rayon::current_num_threads())
}

#[cfg(not(feature = "rayon"))]
fn callers_pool() -> Option<usize> {
    None
}

/// How many threads can compute at once: those of the rayon pool that the caller is in, or else all cores.
pub(crate) fn cores() -> usize {
    // Asking the system reads several files.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if let Some(threads) = callers_pool() {
        return threads;
    }
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, NonZero::get), Relaxed);
    }
    CORES.load(Relaxed)
}

/// How many of the `wanted` threads the option `threads` allows, where 0 means any number.
pub(crate) fn at_most(allowed: usize, wanted: usize) -> usize {
    if allowed == 0 { wanted } else { allowed.min(wanted) }.max(1)
}

/// How many of the `wanted` threads may work for one that holds a lock. In a rayon pool, a thread that waits takes
/// up other tasks, which may want that lock.
pub(crate) fn under_lock(wanted: usize) -> usize {
    if callers_pool().is_some() { 1 } else { wanted }
}

/// Runs `own` on this thread, while up to `helpers` others each run `help`.
///
/// It may be that no helper starts, or only after `own` is done, so `own` must be able to do all the work.
pub(crate) fn with_helpers<T>(helpers: usize, help: impl Fn() + Sync, own: impl FnOnce() -> T) -> T {
    if helpers == 0 {
        return own();
    }
    #[cfg(feature = "rayon")]
    if callers_pool().is_some() {
        return rayon::in_place_scope(|scope| {
            (0..helpers.min(cores() - 1)).for_each(|_| scope.spawn(|_| help()));
            own()
        });
    }
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().name("tensor-loader".into()).spawn_scoped(scope, &help).ok();
        let started: Vec<_> = (0..helpers).map_while(start).collect();
        let result = own();
        // Joined by hand, so that a panic keeps its message.
        started
            .into_iter()
            .for_each(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        result
    })
}

/// The results of `work` on each item, in order, from up to `threads` threads. After a failure no more items
/// are begun, and the error is that of the earliest. Bytes that [have yet to come](crate::Error::is_pending) stop nothing, so
/// that those of all items are asked for at once.
pub(crate) fn try_map<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if threads.min(items.len()) < 2 {
        return try_all(items.iter().map(work));
    }
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let drain = || {
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            if result.as_ref().is_err_and(|error| !error.is_pending()) {
                next.store(items.len(), Relaxed);
            }
            lock(&results).push((index, result));
        }
    };
    with_helpers(threads.min(items.len()) - 1, drain, drain);
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A panic reaches the caller by its own way, so a poisoned lock need not start a second one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
