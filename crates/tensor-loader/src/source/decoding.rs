//! The chunks that one call has begun to read. Each is dropped when all of it has been taken, or with the call.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::sync::{Arc, Mutex, TryLockError};

use foldhash::{HashMap, HashSet};

use super::at_hand::AtHand;
use super::{Storage, Unpacked};
use crate::context::Context;
use crate::error::bail;
use crate::offsets::capped;
use crate::threads::lock;
use crate::{Error, Result};

/// How many bytes of begun chunks are held, beyond what reading in order needs. A slice never finishes its chunks.
const SPARE_ROOM: usize = if cfg!(test) { 1 << 10 } else { 32 << 20 };

/// Of an array, and of a chunk within it.
type Key = (usize, usize);

/// One pass over a compressed storage, which never keeps it.
pub(crate) struct Pass {
    storage: Arc<Storage>,
    stream: BufReader<Unpacked<'static>>,
    position: usize,
}

impl Pass {
    pub(crate) fn new(storage: &Arc<Storage>) -> Result<Self> {
        let stream = BufReader::new(storage.own_stream(AtHand::default())?);
        Ok(Self { storage: storage.clone(), stream, position: 0 })
    }

    pub(crate) fn position(&self) -> usize {
        self.position
    }

    fn skip(&mut self, len: usize) -> io::Result<u64> {
        io::copy(&mut self.stream.by_ref().take(len as u64), &mut io::sink())
    }

    /// `offset` does not lie before its position.
    pub(crate) fn read(&mut self, offset: usize, out: &mut [u8]) -> Result<()> {
        let skipped = if offset > self.position { self.skip(offset - self.position) } else { Ok(0) };
        self.position = offset + out.len();
        let read = skipped.and_then(|_| self.stream.read_exact(out));
        read.map_err(|cause| self.storage.here(Error::of_stream(cause)))
    }

    /// Decodes the rest, since a checksum can be compared only at the end.
    pub(crate) fn finish(mut self) -> Result<()> {
        let len = capped(self.storage.len());
        let rest = len - self.position;
        if self.skip(rest + 1).map_err(|cause| self.storage.here(Error::of_stream(cause)))? != rest as u64 {
            bail!(Malformed, "a chunk does not decode to the {len} bytes that its shape needs");
        }
        Ok(())
    }
}

/// A chunk of which a part has been taken.
#[derive(Default)]
pub(crate) struct Begun {
    /// All of it, or nothing.
    pub(crate) decoded: Vec<u8>,
    pub(crate) pass: Option<Pass>,
    pub(crate) passes: u32,
    pub(crate) taken: usize,
}

impl Begun {
    fn release(&mut self) -> Result<()> {
        self.decoded = Vec::new();
        self.pass.take().map_or(Ok(()), Pass::finish)
    }
}

#[derive(Default)]
pub(crate) struct Decoding {
    /// How many threads the call may use, and how many bytes it produces.
    share: (usize, u64),
    held: Mutex<Held>,
    /// For each input.
    unused: Mutex<HashMap<usize, u64>>,
}

#[derive(Default)]
struct Held {
    /// Each with the bytes that it counts for.
    chunks: HashMap<Key, (Arc<Mutex<Begun>>, usize)>,
    oldest_first: VecDeque<Key>,
    bytes: usize,
    room: usize,
    /// Such a chunk is not pushed out again, or reading many in turns would decode each for every window.
    pushed_out: HashSet<Key>,
}

impl Held {
    fn remove(&mut self, key: Key) -> Option<Arc<Mutex<Begun>>> {
        let (begun, len) = self.chunks.remove(&key)?;
        self.bytes -= len;
        Some(begun)
    }

    /// Also gives those that had to make room.
    fn enter(&mut self, key: Key, len: usize) -> (Arc<Mutex<Begun>>, Vec<Arc<Mutex<Begun>>>) {
        let mut leaving = Vec::new();
        if let Some((begun, _)) = self.chunks.get(&key) {
            return (begun.clone(), leaving);
        }
        while self.bytes > self.room
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            if let Some(begun) = self.remove(oldest) {
                self.pushed_out.insert(oldest);
                leaving.push(begun);
            }
        }
        let len = if self.pushed_out.contains(&key) { 0 } else { len.min(usize::MAX - self.bytes) };
        self.oldest_first.extend((len > 0).then_some(key));
        self.bytes += len;
        (self.chunks.entry(key).or_insert((Arc::default(), len)).0.clone(), leaving)
    }
}

impl Decoding {
    /// For a call that produces `total` bytes on up to `threads` threads.
    pub(crate) fn new(threads: usize, total: u64) -> Self {
        Self { share: (threads, total), ..Self::default() }
    }

    /// How many threads a window of `len` bytes is worth. Only one that is much of the call leaves any idle.
    pub(crate) fn threads_for(&self, len: usize) -> usize {
        const SMALLEST_SHARED: usize = if cfg!(test) { 1 } else { 8 << 20 };
        let (threads, total) = self.share;
        let share = (len as u64).saturating_mul(threads as u64).saturating_add(total / 2) / total.max(1);
        if len < SMALLEST_SHARED { 1 } else { (share.min(threads as u64) as usize).max(1) }
    }

    /// Counts bytes that are decoded and not taken at once, and gives their sum for this input.
    pub(crate) fn add_unused(&self, input: &Arc<Context>, len: usize) -> u64 {
        if len == 0 {
            return 0;
        }
        let mut sums = lock(&self.unused);
        let sum = sums.entry(Arc::as_ptr(input).addr()).or_default();
        *sum = sum.saturating_add(len as u64);
        *sum
    }

    /// Lets `take` go on with a chunk of `len` bytes, and say whether it is done with it. Reading its array in
    /// order holds `band` bytes at a time. Unless it `waits`, this does nothing while another thread has the
    /// chunk, and says so.
    pub(crate) fn resume(
        &self,
        key: Key,
        (len, band): (usize, usize),
        waits: bool,
        take: impl FnOnce(&mut Begun) -> Result<bool>,
    ) -> Result<bool> {
        let (begun, leaving) = {
            let mut held = lock(&self.held);
            held.room = held.room.max(band.saturating_mul(2).saturating_add(SPARE_ROOM));
            held.enter(key, len)
        };
        leaving.iter().try_for_each(|left| lock(left).release())?;
        let mut state = match begun.try_lock() {
            Ok(state) => state,
            Err(TryLockError::WouldBlock) if !waits => return Ok(false),
            Err(TryLockError::WouldBlock) => lock(&begun),
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        };
        let is_done = take(&mut state)?;
        let mut held = lock(&self.held);
        let is_held = held.chunks.get(&key).is_some_and(|(known, _)| Arc::ptr_eq(known, &begun));
        if is_done && is_held {
            held.remove(key);
        }
        drop(held);
        if is_done || !is_held { state.release().map(|()| true) } else { Ok(true) }
    }

    /// Checks the chunks that were streamed only in part.
    pub(crate) fn finish(&self) -> Result<()> {
        let chunks = std::mem::take(&mut *lock(&self.held)).chunks;
        chunks.into_values().try_for_each(|(begun, _)| lock(&begun).release())
    }
}
