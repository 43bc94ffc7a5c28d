//! The inputs of a tensor whose every job needs bytes from all over them, as a transposed one does. They are
//! fetched once for all of its jobs.

use std::sync::{Arc, Mutex};

use super::fetch::{DirectIo, Manner, Scratch};
use super::plan::Plan;
use crate::Result;
use crate::source::{Fetched, IsStopped};
use crate::threads::lock;

/// More than this of local files is taken from their maps, even by a call that avoids them.
const LONGEST_COPY: usize = 24 << 20;

/// Memory that one tensor is done with, for the next. Fresh memory costs more than the copy.
pub(super) type Spares = Arc<Mutex<Vec<Scratch>>>;

pub(super) struct Whole {
    scratch: Scratch,
    spares: Spares,
    /// Set if it is taken from maps whose pages should not stay in the process.
    borrowed: Option<Plan>,
}

impl Whole {
    pub(super) fn fetch(
        plan: Plan,
        manner: Manner,
        spares: &Spares,
        is_stopped: IsStopped<'_>,
    ) -> Result<Self> {
        let (mut scratch, is_short) = (lock(spares).pop().unwrap_or_default(), plan.bytes() <= LONGEST_COPY);
        let copying = Manner {
            direct_io: if is_short { manner.direct_io } else { DirectIo::Never },
            avoids_maps: manner.avoids_maps && is_short,
            ..manner
        };
        scratch.fetch(&plan, copying, is_stopped)?;
        Ok(Self {
            scratch,
            spares: spares.clone(),
            borrowed: (manner.avoids_maps && !is_short).then_some(plan),
        })
    }

    /// Runs `fill` with these bytes in place of those of `base`.
    pub(super) fn lend(
        &self,
        base: Fetched<'_>,
        fill: impl FnOnce(&Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        self.borrowed.iter().try_for_each(Plan::check_maps)?;
        fill(&Fetched {
            pieces: &self.scratch.pieces(),
            avoids_maps: base.avoids_maps && self.borrowed.is_none(),
            ..base
        })
    }
}

impl Drop for Whole {
    fn drop(&mut self) {
        self.borrowed.iter().for_each(Plan::release_maps);
        if self.scratch.capacity() <= 4 * LONGEST_COPY {
            lock(&self.spares).push(std::mem::take(&mut self.scratch));
        }
    }
}
