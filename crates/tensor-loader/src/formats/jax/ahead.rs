//! Reads the headers between a file's arrays. Each tells where the next one lies, which in a store would take a round
//! trip for every array. A model repeats its layers, though, so the next headers are guessed and fetched together.

use std::io;
use std::ops::Range;

use orbax_format::flax::ReadAt;

use super::size;
use crate::Result;
use crate::source::{Bytes, Region};

/// Two distances are alike if they differ by no more than the names of two layers do.
const TOLERANCE: usize = 16;
/// Holds the keys between two arrays.
const HEADER: usize = 512;
/// What is fetched at a header that was not guessed, so that small arrays after it cost nothing.
const FIRST_FETCH: usize = 8 << 10;
const LONGEST_PERIOD: usize = 256;
const LONGEST_MATCH: usize = 32;
const GUESSES: usize = 48;

pub(super) struct Headers {
    file: Region,
    is_far: bool,
    /// Bytes at hand, and where they start.
    window: Option<(usize, Bytes)>,
    read_until: usize,
    /// The start of the current header, and the distances between those so far.
    header: usize,
    distances: Vec<usize>,
    fetched: Vec<Range<usize>>,
    /// Bytes that guesses may still take. A right one earns a part of what it saved.
    allowance: usize,
}

/// How far back the last distances last occurred, by the longest match.
fn period(distances: &[usize]) -> Option<usize> {
    let matched = |period: usize| {
        let pairs = distances.iter().rev().zip(distances.iter().rev().skip(period));
        pairs.take(LONGEST_MATCH).take_while(|(now, then)| now.abs_diff(**then) <= TOLERANCE).count()
    };
    // Of equal matches, the last wins.
    let periods = (1..distances.len().min(LONGEST_PERIOD)).rev().map(|period| (matched(period), period));
    periods.max_by_key(|(matched, _)| *matched).filter(|(matched, _)| *matched > 0).map(|(_, period)| period)
}

impl Headers {
    pub(super) fn new(file: &Region) -> Self {
        let is_far = file.source().is_some_and(|source| source.concurrency() > 1);
        Self {
            file: file.clone(),
            is_far,
            window: None,
            read_until: 0,
            header: 0,
            distances: Vec::new(),
            fetched: Vec::new(),
            allowance: file.len() / 400 + 8 * FIRST_FETCH,
        }
    }

    fn jump_to(&mut self, header: usize) -> Result<()> {
        self.distances.push(header - std::mem::replace(&mut self.header, header));
        if self.fetched.iter().any(|range| range.start <= header && header + HEADER / 2 <= range.end) {
            self.allowance += FIRST_FETCH / 4;
            return Ok(());
        }
        self.fetched.clear();
        self.fetched.push(header..header + FIRST_FETCH);
        let cycle = &self.distances[self.distances.len() - period(&self.distances).unwrap_or(0)..];
        let mut guess = header;
        for (ahead, distance) in cycle.iter().cycle().take(GUESSES).enumerate() {
            guess += distance;
            let slack = TOLERANCE * (ahead + 4);
            let range = guess.saturating_sub(slack)..guess + HEADER + slack;
            let Some(left) = self.allowance.checked_sub(range.len()).filter(|_| guess < self.file.len())
            else {
                break;
            };
            self.allowance = left;
            self.fetched.push(range);
        }
        self.file.expect(self.fetched.iter().cloned())
    }

    fn read(&mut self, offset: usize, out: &mut [u8]) -> Result<()> {
        if self.is_far && offset > self.read_until {
            self.jump_to(offset)?;
        }
        self.read_until = self.read_until.max(offset + out.len());
        let at_hand = self
            .window
            .as_ref()
            .and_then(|(start, bytes)| bytes.get(offset.checked_sub(*start)?..)?.get(..out.len()));
        match at_hand {
            Some(bytes) => out.copy_from_slice(bytes),
            None => {
                let bytes = self.file.after(offset)?.head(out.len())?;
                out.copy_from_slice(&bytes[..out.len()]);
                self.window = Some((offset, bytes));
            }
        }
        Ok(())
    }
}

impl ReadAt for Headers {
    fn size(&mut self) -> io::Result<u64> {
        Ok(self.file.len() as u64)
    }

    fn read_at(&mut self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if out.is_empty() { Ok(()) } else { self.read(size(offset), out).map_err(io::Error::other) }
    }
}
