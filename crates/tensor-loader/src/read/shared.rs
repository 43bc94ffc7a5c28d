//! Inputs that are fetched once for several jobs, because each job needs bytes from all over them, as those of
//! a transposed tensor do.

use std::sync::{Arc, Mutex};

use super::fetch::{CachePolicy, Scratch};
use super::plan::Plan;
use super::sums::Sums;
use crate::Result;
use crate::source::{Cached, Fetched, IsStopped};
use crate::threads::lock;
use crate::view::View;
use crate::view::window::Window;

/// A local tensor with more input than this is cut into bands, each of which has inputs of its own.
pub(super) const BAND: usize = 24 << 20;

/// Memory that one band is done with, for the next. Fresh memory costs more than the copy into it.
pub(super) type Spares = Arc<Mutex<Vec<Scratch>>>;

/// The inputs of one window. The first job that needs them fetches them, and the last frees them.
pub(super) struct SharedInputs {
    window: Window,
    scratch: Cached<Lease>,
}

struct Lease {
    scratch: Scratch,
    spares: Spares,
}

impl SharedInputs {
    pub(super) fn new(window: Window) -> Self {
        Self { window, scratch: Cached::default() }
    }

    pub(super) fn window(&self) -> &Window {
        &self.window
    }

    pub(super) fn get(
        &self,
        view: &View,
        policy: CachePolicy,
        (spares, sums): (&Spares, &Sums),
        is_stopped: IsStopped<'_>,
    ) -> Result<&Scratch> {
        let lease = self.scratch.get_or_make(|| {
            let mut scratch = lock(spares).pop().unwrap_or_default();
            scratch.fetch(&Plan::of(view, &self.window)?, policy, is_stopped)?;
            let fetched = Fetched { pieces: &scratch.pieces(), is_planned: true, ..Fetched::default() };
            sums.add_inputs(view, &self.window, &fetched)?;
            Ok(Lease { scratch, spares: spares.clone() })
        })?;
        Ok(&lease.scratch)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.scratch.capacity() <= 4 * BAND {
            lock(&self.spares).push(std::mem::take(&mut self.scratch));
        }
    }
}
