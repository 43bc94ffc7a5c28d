//! Checked reads of numbers and strings from the start of a file.

use crate::{Error, ErrorKind, Result};

/// The order of the bytes in every number of a file, those in tensors included.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum ByteOrder {
    /// The order of nearly every file.
    #[default]
    Little,
    /// The order of files made for IBM Z.
    Big,
}

impl ByteOrder {
    /// Turns a number in this order into a little-endian one, and back.
    #[inline]
    pub(crate) fn arrange<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    bytes: &'a [u8],
    /// At least the length of `bytes`.
    file_len: u64,
    position: usize,
    pub(crate) order: ByteOrder,
    /// Version 1 has 32 bits for lengths, counts and dimensions, where the others have 64.
    pub(crate) has_short_lengths: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8], file_len: u64) -> Self {
        Self { bytes, file_len, position: 0, order: ByteOrder::Little, has_short_lengths: false }
    }

    pub(crate) fn position(&self) -> usize {
        self.position
    }

    pub(crate) fn length_width(&self) -> u64 {
        if self.has_short_lengths { 4 } else { 8 }
    }

    fn remaining(&self) -> u64 {
        self.file_len - self.position as u64
    }

    #[inline]
    pub(crate) fn take(&mut self, len: u64, what: &str) -> Result<&'a [u8]> {
        let taken = usize::try_from(len).ok().and_then(|len| self.bytes[self.position..].get(..len));
        let taken = taken.ok_or_else(|| self.shortage(len, what))?;
        self.position += taken.len();
        Ok(taken)
    }

    // By value, so that the position stays in a register while a vocabulary is walked.
    #[cold]
    fn shortage(self, len: u64, what: &str) -> Error {
        let remaining = self.remaining();
        let error = if len > remaining {
            let message = format!("truncated file: {what} needs {len} bytes, but {remaining} remain");
            Error::new(ErrorKind::Truncated, message)
        } else {
            let end = self.position as u64 + len;
            Error::new(ErrorKind::NeedMore(end), format!("the header needs the first {end} bytes at least"))
        };
        error.at(self.position)
    }

    /// The bytes of a number, little-endian.
    #[inline]
    pub(crate) fn number<const N: usize>(&mut self, what: &str) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N as u64, what)?);
        Ok(self.order.arrange(bytes))
    }

    #[inline]
    pub(crate) fn u32(&mut self, what: &str) -> Result<u32> {
        self.number(what).map(u32::from_le_bytes)
    }

    #[inline]
    pub(crate) fn length(&mut self, what: &str) -> Result<u64> {
        if self.has_short_lengths {
            self.u32(what).map(u64::from)
        } else {
            self.number(what).map(u64::from_le_bytes)
        }
    }

    #[inline]
    pub(crate) fn string(&mut self, what: &str) -> Result<&'a [u8]> {
        let len = self.length(what)?;
        self.take(len, what)
    }

    /// Refuses a count of items, each of `least_item_len` bytes or more, that the rest of the file cannot hold.
    pub(crate) fn check_count(&self, count: u64, least_item_len: u64, what: &str) -> Result<()> {
        let remaining = self.remaining();
        if count > remaining / least_item_len {
            let message = format!("truncated file: {what} is {count}, but only {remaining} bytes remain");
            return Err(Error::new(ErrorKind::Truncated, message).at(self.position));
        }
        Ok(())
    }

    /// The count has been checked.
    pub(crate) fn skip_strings(&mut self, count: u64) -> Result<()> {
        // A reader that fetches the header in pieces learns from this how long a vocabulary is at least.
        { *self }.take(count * self.length_width(), "an array")?;
        let mut cursor = *self;
        for _ in 0..count {
            cursor.string("a string")?;
        }
        *self = cursor;
        Ok(())
    }
}
