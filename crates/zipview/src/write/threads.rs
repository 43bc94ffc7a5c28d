//! The threads that deflate, or none without the `parallel` feature.

use std::io;

#[cfg(feature = "parallel")]
use rayon::prelude::*;

#[derive(Default)]
pub(super) struct Threads {
    /// 0 stands for the rayon pool that the caller is in, or else for all cores.
    #[cfg(feature = "parallel")]
    requested: usize,
    /// Started on first use. Holds `None` if the system refused the threads.
    #[cfg(feature = "parallel")]
    pool: std::sync::OnceLock<Option<rayon::ThreadPool>>,
}

#[cfg(feature = "parallel")]
impl Threads {
    pub(super) fn new(requested: usize) -> Self {
        Self { requested: requested.min(rayon::max_num_threads()), ..Self::default() }
    }

    pub(super) fn count(&self) -> usize {
        match self.requested {
            _ if self.uses_callers_pool() => rayon::current_num_threads(),
            0 => self.own_pool().map_or(1, rayon::ThreadPool::current_num_threads),
            requested => requested,
        }
    }

    /// Outside a pool, rayon would turn to its global one, which hangs after a `fork` and panics if no thread
    /// can start.
    fn uses_callers_pool(&self) -> bool {
        self.requested == 0 && rayon::current_thread_index().is_some()
    }

    fn own_pool(&self) -> Option<&rayon::ThreadPool> {
        self.pool
            .get_or_init(|| rayon::ThreadPoolBuilder::new().num_threads(self.requested).build().ok())
            .as_ref()
    }

    /// Maps `items` on the pool while the calling thread runs `meanwhile`.
    pub(super) fn map_while<T: Sync, U: Send>(
        &self,
        items: &[T],
        map: impl Fn(&T) -> U + Send + Sync,
        meanwhile: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Vec<U>> {
        if items.len() < 2 || self.count() == 1 {
            return map_in_turn(items, map, meanwhile);
        }
        let pool = match (!self.uses_callers_pool()).then(|| self.own_pool()) {
            Some(None) => return map_in_turn(items, map, meanwhile),
            pool => pool.flatten(),
        };
        let mut mapped = Vec::new();
        let job = || items.par_iter().with_max_len(1).map(map).collect_into_vec(&mut mapped);
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                scope.spawn(|_| job());
                meanwhile()
            }),
            None => rayon::in_place_scope(|scope| {
                scope.spawn(|_| job());
                meanwhile()
            }),
        }?;
        Ok(mapped)
    }
}

#[cfg(not(feature = "parallel"))]
impl Threads {
    pub(super) fn new(_requested: usize) -> Self {
        Self {}
    }

    pub(super) fn count(&self) -> usize {
        1
    }

    pub(super) fn map_while<T, U>(
        &self,
        items: &[T],
        map: impl Fn(&T) -> U,
        meanwhile: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Vec<U>> {
        map_in_turn(items, map, meanwhile)
    }
}

fn map_in_turn<T, U>(
    items: &[T],
    map: impl Fn(&T) -> U,
    first: impl FnOnce() -> io::Result<()>,
) -> io::Result<Vec<U>> {
    first()?;
    Ok(items.iter().map(map).collect())
}
