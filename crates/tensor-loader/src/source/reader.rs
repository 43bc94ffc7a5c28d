//! A region as a stream.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use super::{REQUEST, Region};
use crate::offsets::{bytes_at, capped};
use crate::{Error, Result};

/// Holds a header or several, and little of the data that follows.
const FIRST_STEP: usize = 1 << 10;
/// The most that is read of a local file at once.
const LONGEST_STEP: usize = 256 << 10;
/// The same for a source that needs many requests in flight.
const LONGEST_FETCH: usize = 8 * REQUEST;

/// Reads a region in steps that grow for as long as it is read in order.
pub(crate) struct Reader {
    region: Region,
    position: u64,
    buffer: Vec<u8>,
    /// Where in the region the buffer starts.
    buffered_from: u64,
}

impl Region {
    pub(crate) fn reader(&self) -> Reader {
        Reader { region: self.clone(), position: 0, buffer: Vec::new(), buffered_from: 0 }
    }
}

impl Reader {
    fn buffered(&self) -> Range<u64> {
        bytes_at(self.buffered_from, self.buffer.len())
    }

    fn refill(&mut self) -> Result<()> {
        let is_in_order = self.position == self.buffered().end;
        let is_far = self.region.source().is_some_and(|source| source.concurrency() > 1);
        let (growth, longest) = if is_far { (8, LONGEST_FETCH) } else { (2, LONGEST_STEP) };
        let step =
            if is_in_order { (growth * self.buffer.len()).clamp(FIRST_STEP, longest) } else { FIRST_STEP };
        let part = self.region.part(bytes_at(self.position, step));
        // The buffer is taken out, so that after a failure it is empty rather than half filled.
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(capped(part.len()), 0);
        if step == FIRST_STEP && part.source().is_some() {
            buffer.copy_from_slice(&part.load()?);
        } else {
            part.read(vec![(0, &mut buffer)], &|| false)?;
        }
        (self.buffer, self.buffered_from) = (buffer, self.position);
        Ok(())
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.region.len() {
            return Ok(&[]);
        }
        if self.region.in_memory().is_some() {
            return Ok(&self.region.in_memory().unwrap_or_default()[capped(self.position)..]);
        }
        if !self.buffered().contains(&self.position) {
            self.refill().map_err(io::Error::other)?;
        }
        Ok(&self.buffer[capped(self.position - self.buffered_from)..])
    }

    fn consume(&mut self, len: usize) {
        self.position += len as u64;
    }
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.region.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// A stream that remembers an error of ours which passed through it.
pub(crate) struct Watched<R> {
    stream: R,
    failure: Option<Error>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.stream.read(out).inspect_err(|cause| {
            self.failure = cause.get_ref().and_then(|inner| inner.downcast_ref()).cloned();
        })
    }
}

impl<R: Seek> Seek for Watched<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.stream.seek(to)
    }
}

/// Runs another crate's parser on `stream`. If reading failed, that error is given in place of the
/// parser's result, which would call the file damaged.
pub(crate) fn parse_stream<R: Read, T>(stream: R, parse: impl FnOnce(&mut Watched<R>) -> T) -> Result<T> {
    let mut watched = Watched { stream, failure: None };
    let parsed = parse(&mut watched);
    watched.failure.map_or(Ok(parsed), Err)
}
