//! The inputs of a tensor whose every job needs bytes from all over them, as a transposed one does. They are
//! fetched once for all of its jobs.

use std::sync::{Arc, Mutex};

use super::fetch::{DirectIo, Manner, Scratch};
use super::plan::Plan;
use crate::source::{Fetched, IsStopped};
use crate::threads::lock;
use crate::{Error, Result};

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
        for (file, spans) in self.borrowed.iter().flat_map(Plan::by_file) {
            let reaches = file.map().map_or(Ok(()), |map| map.require(spans[spans.len() - 1].range.end));
            reaches.map_err(|cause| Error::io(cause).in_file(file.path()))?;
        }
        fill(&Fetched {
            pieces: &self.scratch.pieces(),
            avoids_maps: base.avoids_maps && self.borrowed.is_none(),
            ..base
        })
    }
}

impl Drop for Whole {
    fn drop(&mut self) {
        // Touching a page maps its neighbours too, up to the bounds of a huge page.
        const AROUND: usize = 2 << 20;
        for (file, spans) in self.borrowed.iter().flat_map(Plan::by_file) {
            let (start, end) = (spans[0].range.start, spans[spans.len() - 1].range.end);
            if let Some(map) = file.map() {
                map.release(start.saturating_sub(AROUND)..(end + AROUND).min(file.len()));
            }
        }
        if self.scratch.capacity() <= 4 * LONGEST_COPY {
            lock(&self.spares).push(std::mem::take(&mut self.scratch));
        }
    }
}
