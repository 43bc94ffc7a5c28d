//! The end of an archive whose other bytes are not at hand.

use std::fmt;

use crate::{Error, ErrorKind, Result};

/// The last bytes of an archive, which are all that listing it takes. See
/// [`Zip::parse_tail`](crate::Zip::parse_tail).
#[derive(Clone, Copy)]
pub struct Tail<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) start: u64,
}

impl<'a> Tail<'a> {
    /// `bytes` run from the offset `start` to the end of the archive.
    pub fn new(bytes: &'a [u8], start: u64) -> Self {
        Self { bytes, start: start.min(u64::MAX - bytes.len() as u64) }
    }

    /// The bytes from an offset in the archive on. Empty if that lies outside the tail.
    pub(super) fn from(&self, offset: u64) -> &'a [u8] {
        let inner = offset.checked_sub(self.start).and_then(|offset| usize::try_from(offset).ok());
        inner.and_then(|offset| self.bytes.get(offset..)).unwrap_or_default()
    }

    /// As [`from`](Self::from), but an offset before the tail asks for a longer one.
    pub(super) fn needing(&self, offset: u64) -> Result<&'a [u8]> {
        if offset < self.start { Err(incomplete(offset)) } else { Ok(self.from(offset)) }
    }

    pub(super) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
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
