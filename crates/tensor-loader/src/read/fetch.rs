//! Brings the spans of a plan into memory, each in the way that suits its file.

use std::ops::Range;

use super::plan::{Plan, Span};
use crate::Result;
use crate::error::{bail, try_all};
use crate::offsets::{FileRange, capped};
use crate::source::memory::{ALIGNMENT, Buffer, cut};
use crate::source::{DiskFile, IsStopped, PAGE, Piece, Region};

/// A shorter span of a cold file goes through the cache, where many can wait for the disk at once.
const SHORTEST_DIRECT: u64 = 128 << 10;

/// Which spans of local files are read past the system's cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DirectIo {
    Never,
    WhenCold,
    /// So that tests can take this path with small files.
    Always,
}

impl From<bool> for DirectIo {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Self::WhenCold } else { Self::Never }
    }
}

/// How a call treats the system's cache when it reads local files.
#[derive(Clone, Copy)]
pub(super) struct CachePolicy {
    /// Whether any part may be missing from that cache.
    pub(super) is_cold: bool,
    pub(super) direct_io: DirectIo,
}

impl CachePolicy {
    /// For bytes that are in the cache, or on their way there.
    pub(super) const WARM: Self = Self { is_cold: false, direct_io: DirectIo::Never };

    fn is_direct(self, file: &DiskFile, range: &Range<u64>) -> bool {
        match self.direct_io {
            DirectIo::Never => false,
            DirectIo::WhenCold => {
                self.is_cold && range.size() >= SHORTEST_DIRECT && file.is_cold(range.clone())
            }
            DirectIo::Always => true,
        }
    }
}

/// Refuses more input than the platform can hold beside its output. Places then fit a `usize`, with their alignment.
pub(super) fn require_room(bytes: u64) -> Result<()> {
    if bytes > isize::MAX as u64 / 2 {
        bail!(
            OutOfMemory,
            "{bytes} bytes of its input would have to be in memory at once, as it is transposed, strided or deflated"
        );
    }
    Ok(())
}

/// A span that has a place in the scratch memory.
struct Copied {
    span: Span,
    place: Range<usize>,
    is_direct: bool,
}

/// Memory for fetched spans, which serves one plan after another.
#[derive(Default)]
pub(super) struct Scratch {
    buffer: Option<Buffer>,
    copied: Vec<Copied>,
}

impl Scratch {
    pub(super) fn fetch(
        &mut self,
        plan: &Plan,
        policy: CachePolicy,
        is_stopped: IsStopped<'_>,
    ) -> Result<()> {
        self.copied.clear();
        require_room(plan.bytes())?;
        for (file, spans) in plan.by_file() {
            spans.iter().for_each(|span| self.route(file, span, policy));
        }
        let Some(len) = self.copied.last().map(|last| last.place.end) else { return Ok(()) };
        let buffer = match self.buffer.take().filter(|buffer| buffer.as_ref().len() >= len) {
            Some(buffer) => buffer,
            // With room to spare, since the next plan will be about as long.
            None => Buffer::of_pages(len + len / 8)?,
        };
        let mut places =
            cut(self.buffer.insert(buffer).as_mut(), self.copied.iter().map(|copied| copied.place.clone()));
        let mut copied = self.copied.iter().peekable();
        let reads = plan.by_file().map(|(file, _)| {
            let mut ranges = Vec::new();
            while let Some(Copied { span, is_direct, .. }) =
                copied.next_if(|next| next.span.file_id == file.file_id())
            {
                let place = places.next().unwrap_or_default();
                if !(*is_direct && file.disk().is_some_and(|disk| disk.read_direct(span.range.start, place)))
                {
                    ranges.push((span.range.start, &mut place[..capped(span.range.size())]));
                }
            }
            if ranges.is_empty() { Ok(()) } else { file.read(ranges, is_stopped) }
        });
        try_all(reads).map(drop)
    }

    /// Gives `span` a place, and decides whether it is read by direct I/O.
    fn route(&mut self, file: &Region, span: &Span, policy: CachePolicy) {
        let (used, Span { range, file_id }) =
            (self.copied.last().map_or(0, |last| last.place.end), span.clone());
        if let Some(disk) = file.disk() {
            if policy.is_direct(disk, &range) {
                let (range, start) =
                    (range.start - range.start % PAGE as u64..range.end, used.next_multiple_of(PAGE));
                let place = start..start + capped(range.size()).next_multiple_of(PAGE);
                return self.copied.push(Copied { span: Span { file_id, range }, place, is_direct: true });
            }
            if policy.is_cold {
                // Asks for exactly these pages. The system's reading ahead would also bring those of other ranks.
                disk.prefetch(range.clone());
            }
        }
        // Elements are as well aligned here as in the file.
        let start = used.next_multiple_of(ALIGNMENT) + capped(range.start % ALIGNMENT as u64);
        self.copied.push(Copied {
            place: start..start + capped(range.size()),
            span: span.clone(),
            is_direct: false,
        });
    }

    pub(super) fn capacity(&self) -> usize {
        self.buffer.as_ref().map_or(0, |buffer| buffer.as_ref().len())
    }

    pub(super) fn pieces(&self) -> Vec<Piece<'_>> {
        let bytes = self.buffer.as_ref().map_or(&[][..], AsRef::as_ref);
        let piece = |Copied { span, place, .. }: &Copied| Piece {
            file_id: span.file_id,
            start: span.range.start,
            bytes: &bytes[place.start..][..capped(span.range.size())],
        };
        self.copied.iter().map(piece).collect()
    }
}
