//! The bytes that one task has been handed, and the ranges that it has missed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::offsets::{FileRange, bytes_at, capped, join_near};
use crate::source::REQUEST;
use crate::threads::lock;

#[derive(Default)]
pub(super) struct Supplies(Mutex<BTreeMap<Arc<str>, OfFile>>);

#[derive(Default)]
struct OfFile {
    size: u64,
    /// By their start. None overlaps another.
    parts: BTreeMap<u64, Vec<u8>>,
    missed: Vec<Range<u64>>,
}

impl OfFile {
    /// The parts that reach into `range`, in order.
    fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &[u8])> {
        let first = self.parts.range(..=range.start).next_back().map_or(range.start, |(&start, _)| start);
        let parts =
            self.parts.range(first..range.end).map(|(&start, part)| (bytes_at(start, part.len()), &**part));
        parts.filter(move |(place, _)| place.end > range.start)
    }

    /// What it lacks of `range`.
    fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut at) = (Vec::new(), range.start);
        for (place, _) in self.within(range.clone()) {
            gaps.push(at..place.start);
            at = place.end;
        }
        gaps.push(at..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// How many bytes it has in a row that end at `end`.
    fn run_before(&self, end: u64) -> u64 {
        let earlier = self.parts.range(..end).rev();
        let starts = earlier.scan(end, |reached, (&start, part)| {
            (start + part.len() as u64 == std::mem::replace(reached, start)).then_some(start)
        });
        starts.last().map_or(0, |start| end - start)
    }

    fn take_missed(&mut self, reads_ahead: bool) -> Vec<Range<u64>> {
        let mut missed = std::mem::take(&mut self.missed);
        for range in missed.iter_mut().filter(|_| reads_ahead) {
            range.end = range.end.max(self.size.min(range.start + self.run_before(range.start)));
        }
        join_near(&mut missed, 0);
        let requests = |gap: Range<u64>| {
            let len = gap.size().div_ceil(gap.size().div_ceil(REQUEST as u64));
            gap.clone().step_by(capped(len)).map(move |start| start..gap.end.min(start + len))
        };
        missed.into_iter().flat_map(|range| self.gaps(range)).flat_map(requests).collect()
    }
}

impl Supplies {
    /// Fills each buffer, and says whether it could. What is lacking is noted.
    pub(super) fn read(&self, path: &Arc<str>, size: u64, ranges: &mut [(u64, &mut [u8])]) -> bool {
        let mut files = lock(&self.0);
        let file = files.entry(path.clone()).or_insert_with(|| OfFile { size, ..OfFile::default() });
        let gaps: Vec<_> =
            ranges.iter().flat_map(|(start, out)| file.gaps(bytes_at(*start, out.len()))).collect();
        if !gaps.is_empty() {
            file.missed.extend(gaps);
            return false;
        }
        for (start, out) in ranges {
            let mut out = &mut **out;
            for (place, part) in file.within(bytes_at(*start, out.len())) {
                let known = &part[capped(start.saturating_sub(place.start))..];
                let filled;
                (filled, out) = out.split_at_mut(known.len().min(out.len()));
                filled.copy_from_slice(&known[..filled.len()]);
            }
        }
        true
    }

    pub(super) fn add(&self, path: &str, start: u64, bytes: Vec<u8>) {
        let (mut files, range) = (lock(&self.0), bytes_at(start, bytes.len()));
        let Some(file) = files.get_mut(path) else { return };
        match &*file.gaps(range.clone()) {
            [gap] if *gap == range => drop(file.parts.insert(start, bytes)),
            gaps => file.parts.extend(
                gaps.iter()
                    .map(|gap| (gap.start, bytes[(gap.start - start..gap.end - start).indices()].to_vec())),
            ),
        }
    }

    /// The ranges that were missed since the last call, as requests. `None` if no read failed.
    ///
    /// If it `reads_ahead`, one that goes on where the supplies end asks for as much again as they have in a row.
    /// Work that starts anew after each round then takes at most twice as long for a stream of any length.
    pub(super) fn take_missed(&self, reads_ahead: bool) -> Option<Vec<(Arc<str>, Range<u64>)>> {
        let mut requests = None;
        for (path, file) in lock(&self.0).iter_mut().filter(|(_, file)| !file.missed.is_empty()) {
            let ranges = file.take_missed(reads_ahead).into_iter();
            requests.get_or_insert_with(Vec::new).extend(ranges.map(|range| (path.clone(), range)));
        }
        requests
    }

    pub(super) fn clear(&self) {
        lock(&self.0).clear();
    }
}
