//! The end of an archive whose other bytes are not at hand.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

use crate::{Error, ErrorKind};

/// The last bytes of an archive, which are all that listing it takes. See
/// [`Zip::parse_tail`](crate::Zip::parse_tail).
#[derive(Clone, Copy)]
pub struct Tail<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) start: usize,
}

impl<'a> Tail<'a> {
    /// `bytes` run from the offset `start` to the end of the archive.
    pub fn new(bytes: &'a [u8], start: usize) -> Self {
        Self { bytes, start }
    }

    /// The bytes from an offset in the archive on. Empty if that lies outside the tail.
    pub(super) fn from(&self, offset: usize) -> &'a [u8] {
        offset.checked_sub(self.start).and_then(|offset| self.bytes.get(offset..)).unwrap_or_default()
    }

    pub(super) fn end(&self) -> usize {
        self.start.saturating_add(self.bytes.len())
    }
}

impl fmt::Debug for Tail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tail({:?})", self.start..self.end())
    }
}

pub(super) fn incomplete(offset: u64) -> Error {
    Error::new(ErrorKind::Incomplete, "the bytes from here on are needed").at(offset)
}

/// A tail as a stream of the whole archive, which notes a read before the tail's start.
pub(super) struct TailStream<'s> {
    pub(super) tail: Tail<'s>,
    pub(super) position: u64,
    pub(super) missed: &'s std::cell::Cell<Option<u64>>,
}

impl Read for TailStream<'_> {
    #[inline]
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.position < self.tail.start as u64 {
            self.missed.set(self.missed.get().or(Some(self.position)));
            return Err(io::ErrorKind::NotFound.into());
        }
        let len = self.tail.from(usize::try_from(self.position).unwrap_or(usize::MAX)).read(out)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for TailStream<'_> {
    #[inline]
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => (self.tail.end() as u64).checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
