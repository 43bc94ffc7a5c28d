//! Work that is tried again until it has all of its bytes.

use std::fmt;
use std::sync::Arc;

use super::files::Files;
use super::need::{Need, Next};
use super::supplies::Supplies;
use crate::error::bail;
use crate::read::Resumable;
use crate::{Chunk, Error, ReadOptions, Result, Tensor};

/// A task starts anew in each round, so its time grows with the square of their number.
const MOST_ROUNDS: u32 = 4096;

/// Tries work on the bytes that it has been handed.
struct Attempts {
    files: Arc<Files>,
    supplies: Arc<Supplies>,
    reads_ahead: bool,
}

impl Attempts {
    fn run<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<Next<T>> {
        loop {
            let outcome = self.files.supplied_by(&self.supplies, &mut work);
            // A result does not count if a read has failed, since the work may have passed over that.
            let Some(missed) = self.supplies.take_missed(self.reads_ahead) else {
                return outcome.map(Next::Ready);
            };
            // With none, another thread has supplied them meanwhile.
            if !missed.is_empty() {
                let need = |(path, range)| Need { path, range, supplies: Arc::downgrade(&self.supplies) };
                return Ok(Next::Needs(missed.into_iter().map(need).collect()));
            }
        }
    }
}

/// Work on the files of an [`Inbox`](super::Inbox).
pub struct Task<F> {
    attempts: Attempts,
    work: F,
    /// The tries that had new bytes, and still needed more.
    rounds: u32,
    first_need: Option<(Arc<str>, u64)>,
}

impl<T, F: FnMut() -> Result<T>> Task<F> {
    pub(super) fn new(files: &Arc<Files>, work: F) -> Self {
        let attempts = Attempts { files: files.clone(), supplies: Arc::default(), reads_ahead: true };
        Self { attempts, work, rounds: 0, first_need: None }
    }

    /// Tries the work with what has been supplied.
    ///
    /// # Errors
    ///
    /// Those of the work. Also after 4,096 rounds of needs, as for a tar with more large members than that.
    pub fn advance(&mut self) -> Result<Next<T>> {
        let next = self.attempts.run(&mut self.work);
        let Ok(Next::Needs(needs)) = &next else {
            self.attempts.supplies.clear();
            return next;
        };
        let first = needs.first().map(|need| (need.path.clone(), need.range.start));
        self.rounds += u32::from(std::mem::replace(&mut self.first_need, first) != self.first_need);
        if self.rounds > MOST_ROUNDS {
            bail!(
                Unsupported,
                "{:?} takes over {MOST_ROUNDS} round trips, one after the other; read it through a `Source`",
                needs[0].path()
            );
        }
        next
    }
}

/// Tensors of an [`Inbox`](super::Inbox), in chunks.
pub struct Stream {
    attempts: Attempts,
    reading: Resumable,
    failure: Option<Error>,
}

impl Stream {
    pub(super) fn new(files: &Arc<Files>, options: &ReadOptions, tensors: Vec<Tensor>) -> Result<Self> {
        let attempts = Attempts { files: files.clone(), supplies: Arc::default(), reads_ahead: false };
        Ok(Self { attempts, reading: Resumable::new(options, tensors)?, failure: None })
    }

    /// The next chunk, and `None` after the last.
    ///
    /// # Errors
    ///
    /// As [`ReadOptions::stream`]: chunks are not to be trusted before the stream has ended well. Every later call gives
    /// the same error.
    pub fn advance(&mut self) -> Result<Next<Option<Chunk<'_>>>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let next = self.attempts.run(|| self.reading.prepare(&|| self.attempts.supplies.clear()));
        Ok(match next.inspect_err(|error| self.failure = Some(error.clone()))? {
            Next::Needs(needs) => Next::Needs(needs),
            Next::Ready(()) => Next::Ready(self.reading.take()),
        })
    }
}

impl<F> fmt::Debug for Task<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("rounds", &self.rounds).finish_non_exhaustive()
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
