//! The threads that deflate, or none without the `parallel` feature.

use std::io;

#[cfg(feature = "parallel")]
use rayon::prelude::*;

#[derive(Default)]
pub(super) struct Threads {
    /// 0 stands for the caller's rayon pool, which is the global one unless it installed another.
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
        if self.requested == 0 { rayon::current_num_threads() } else { self.requested }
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
        let start_pool = || rayon::ThreadPoolBuilder::new().num_threads(self.requested).build().ok();
        let pool = match (self.requested != 0).then(|| self.pool.get_or_init(start_pool)) {
            Some(None) => return map_in_turn(items, map, meanwhile),
            pool => pool.and_then(Option::as_ref),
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
