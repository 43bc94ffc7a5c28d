//! The ranges of files that some windows need, sorted and joined.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Result;
use crate::offsets::FileRange;
use crate::source::{PAGE, Region, Storage};
use crate::view::View;

/// Bytes of one of a plan's files.
#[derive(Clone)]
pub(super) struct Span {
    pub(super) file_id: usize,
    pub(super) range: Range<u64>,
}

#[derive(Default)]
pub(super) struct Plan {
    /// Whole files on the disk or in a source. What is in memory needs no plan.
    files: SmallVec<[Region; 1]>,
    spans: SmallVec<[Span; 2]>,
}

impl Plan {
    pub(super) fn of(view: &View, window: &[Range<usize>]) -> Result<Self> {
        let mut plan = Self::default();
        view.inputs(window, &mut |storage, range| plan.add(storage, range))?;
        plan.join();
        Ok(plan)
    }

    pub(super) fn add(&mut self, storage: &Arc<Storage>, range: Range<u64>) {
        let (frame, file_id) = (storage.frame(), storage.frame().file_id());
        if frame.in_memory().is_some() {
            return;
        }
        if self.files.last().is_none_or(|file| file.file_id() != file_id) {
            self.files.push(frame.file());
        }
        let gap = join_gap(frame);
        storage.needs(range, |range| {
            let range = range.shifted(frame.start());
            // Joined at once where possible, since there can be millions of runs, mostly in order.
            match self.spans.last_mut() {
                _ if range.is_empty() => {}
                Some(last)
                    if last.file_id == file_id
                        && (last.range.start..=last.range.end + gap).contains(&range.start) =>
                {
                    last.range.end = last.range.end.max(range.end);
                }
                _ => self.spans.push(Span { file_id, range }),
            }
        });
    }

    /// Sorts the spans, and joins those that are cheaper to read as one.
    pub(super) fn join(&mut self) {
        self.files.sort_unstable_by_key(Region::file_id);
        self.files.dedup_by_key(|file| file.file_id());
        self.spans.sort_unstable_by_key(|span| (span.file_id, span.range.start));
        let files = &self.files;
        self.spans.dedup_by(|next, joined| {
            let is_near = next.file_id == joined.file_id
                && next.range.start <= joined.range.end + join_gap(file(files, next.file_id));
            joined.range.end = if is_near { joined.range.end.max(next.range.end) } else { joined.range.end };
            is_near
        });
    }

    pub(super) fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Each file with its spans, once they are joined.
    pub(super) fn by_file(&self) -> impl Iterator<Item = (&Region, &[Span])> {
        self.spans
            .chunk_by(|a, b| a.file_id == b.file_id)
            .map(|spans| (file(&self.files, spans[0].file_id), spans))
    }

    /// Whether nothing has to be asked of a source.
    pub(super) fn is_local(&self) -> bool {
        self.files.iter().all(|file| file.disk().is_some())
    }

    /// Starts reading its spans from the disk into the system's cache.
    pub(super) fn prefetch(&self) {
        for (file, spans) in self.by_file() {
            file.disk().inspect(|disk| spans.iter().for_each(|span| disk.prefetch(span.range.clone())));
        }
    }

    /// The work of fetching it from the system's cache, in bytes.
    pub(super) fn cost(&self) -> u64 {
        /// A system call takes about as long as copying this much.
        const CALL: u64 = 2 << 10;
        self.bytes().saturating_add((self.spans.len() as u64).saturating_mul(CALL))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.spans.iter().map(|span| span.range.size()).sum()
    }
}

fn file(files: &[Region], file_id: usize) -> &Region {
    &files[files.partition_point(|file| file.file_id() < file_id)]
}

/// In a local file, a gap is read along if it cannot hold a whole page.
fn join_gap(file: &Region) -> u64 {
    file.source().map_or(PAGE - 1, |source| source.join_gap().min(64 << 20)) as u64
}
