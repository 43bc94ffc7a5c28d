//! Reads the headers of a file that has no directory, where each one tells how far away the next is.
//!
//! From a distant file that would take a round trip for each tensor. But a model repeats its layers, so the hops
//! between its headers repeat too, and the places where they would land are fetched along. A wrong guess costs
//! only its bytes.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use super::{Bytes, Region};
use crate::offsets::{FileRange, bytes_at, capped};
use crate::{Limit, Result};

/// Passing over fewer bytes than this is no hop.
const LEAST_HOP: u64 = 1 << 10;
/// Guesses that are nearer to each other than this come in one request.
const JOINED: u64 = 16 << 10;
const MOST_AHEAD: u64 = 1 << 20;
const HOPS_REMEMBERED: usize = 512;
/// So many hops like those of an earlier time are no coincidence.
const SURE_MATCH: usize = 8;
/// The share of a large file that may go to guesses.
const GUESSED_SHARE: u64 = 200;

#[derive(Clone, Copy)]
struct Hop {
    /// The headers that were read before it. Their length varies with the names in them.
    run: u64,
    /// The data that was passed over.
    gap: u64,
}

pub(crate) struct Skimmer {
    file: Region,
    window: Bytes,
    window_start: u64,
    /// What has been read since the last hop.
    run: Range<u64>,
    hops: VecDeque<Hop>,
    guessed: Vec<Range<u64>>,
    bytes_for_guesses: u64,
}

impl Skimmer {
    pub(crate) fn new(file: &Region) -> Result<Self> {
        Ok(Self {
            file: file.clone(),
            window: file.head(1)?,
            window_start: 0,
            run: 0..0,
            hops: VecDeque::new(),
            guessed: Vec::new(),
            bytes_for_guesses: file.source().map_or(0, |_| (file.len() / GUESSED_SHARE).max(4 << 20)),
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.file.len()
    }

    /// For a parser that knows where it will read, and so needs no guesses.
    #[cfg(any(feature = "onnx", feature = "tensorflow"))]
    pub(crate) fn expect(&mut self, ranges: impl Iterator<Item = Range<u64>>) -> Result<()> {
        self.bytes_for_guesses = 0;
        self.file.expect(ranges)
    }

    /// The `len` bytes from `offset` on. They are charged, since inflated bytes can hold millions of headers.
    pub(crate) fn at(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.file.context().charge(Limit::Steps, 1 + len / 32)?;
        let needed = bytes_at(offset, len);
        self.follow(&needed);
        if offset < self.window_start || needed.end > self.window_start + self.window.len() as u64 {
            self.file.claim(offset, len as u64)?;
            (self.window, self.window_start) = (self.fetch(needed)?, offset);
        }
        Ok(&self.window[capped(offset - self.window_start)..][..len])
    }

    fn follow(&mut self, needed: &Range<u64>) {
        let gap = needed.start.saturating_sub(self.run.end);
        if gap >= LEAST_HOP {
            self.hops.push_front(Hop { run: self.run.size(), gap });
            self.hops.truncate(HOPS_REMEMBERED);
        }
        let is_new_run = gap >= LEAST_HOP || needed.start < self.run.start;
        self.run = if is_new_run { needed.clone() } else { self.run.start..self.run.end.max(needed.end) };
    }

    fn fetch(&mut self, needed: Range<u64>) -> Result<Bytes> {
        let rest = self.file.after(needed.start)?;
        if self.guessed.iter().any(|guess| guess.start <= needed.start && needed.end <= guess.end) {
            return rest.head(capped(needed.size()));
        }
        // A long run of headers, such as the nodes of a graph, is read in growing steps.
        let so_far = needed.start - self.run.start;
        let len = needed.size().max(so_far.min(MOST_AHEAD));
        if so_far < LEAST_HOP && self.bytes_for_guesses > 0 {
            self.guessed = self.guesses();
            let cost = self.guessed.iter().map(FileRange::size).sum();
            self.bytes_for_guesses = self.bytes_for_guesses.saturating_sub(cost);
            self.guessed.push(needed.start..needed.end.saturating_add(4 * LEAST_HOP));
            self.file.expect(self.guessed.iter().cloned())?;
        }
        rest.head(capped(len))
    }

    /// Where the next headers may lie: as many places as one round trip can fetch.
    fn guesses(&self) -> Vec<Range<u64>> {
        let requests = self.file.source().map_or(0, |source| source.concurrency().clamp(1, 64) - 1);
        let (period, matched) = self.period();
        let replayed = if matched >= SURE_MATCH { requests } else { requests / 4 };
        let mut guesses = self.replayed(period, replayed);
        guesses.extend(self.combined(requests - replayed));
        guesses
    }

    /// How many hops ago the latest ones were seen before, and how many of them agree.
    fn period(&self) -> (usize, usize) {
        let gaps = || self.hops.iter().map(|hop| hop.gap);
        let matched = |period| gaps().zip(gaps().skip(period)).take(64).take_while(|(a, b)| a == b).count();
        let periods = (1..self.hops.len()).rev().map(|period| (period, matched(period)));
        periods.max_by_key(|(_, matched)| *matched).unwrap_or((self.hops.len(), 0))
    }

    /// The landings if the last `period` hops repeat.
    fn replayed(&self, period: usize, mut requests: usize) -> Vec<Range<u64>> {
        let hops = || self.hops.iter().take(period).rev().cycle();
        let (mut landing, mut slack, mut guesses) = (self.run.start, 128, Vec::new());
        for (hop, next) in hops().zip(hops().skip(1)).take(HOPS_REMEMBERED) {
            let Some(left) = requests.checked_sub((hop.gap > JOINED).into()) else { break };
            landing = landing.saturating_add(hop.run + hop.gap);
            (requests, slack) = (left, (slack + 4 + hop.run / 32).min(JOINED));
            guesses.push(landing.saturating_sub(slack)..landing.saturating_add(next.run.min(JOINED) + slack));
        }
        guesses
    }

    /// The landings after any few of the commonest hops, in whatever order they come.
    fn combined(&self, requests: usize) -> Vec<Range<u64>> {
        let recent = || self.hops.iter().take(64);
        let mut kinds: Vec<Hop> = Vec::new();
        for hop in recent() {
            kinds.extend(kinds.iter().all(|kind| kind.gap != hop.gap).then_some(*hop));
        }
        kinds.sort_by_cached_key(|kind| usize::MAX - recent().filter(|hop| hop.gap == kind.gap).count());
        kinds.truncate(8);
        let (mut reached, mut guesses) = (BTreeSet::from([self.run.start]), Vec::new());
        for slack in (256u64..).step_by(64).take(requests) {
            let onward =
                |from: &u64| Vec::from_iter(kinds.iter().map(|hop| from.saturating_add(hop.run + hop.gap)));
            reached = reached.iter().flat_map(onward).take(8 * (requests - guesses.len())).collect();
            let around = reached.iter().map(|at| at.saturating_sub(slack)..at.saturating_add(2 * slack));
            guesses.extend(around.take(requests - guesses.len()));
        }
        guesses
    }
}
