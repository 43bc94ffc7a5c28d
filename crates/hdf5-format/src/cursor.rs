//! Checked reads of the little-endian fields of one structure.

use std::fmt::Display;

use crate::checksum::lookup3;
use crate::{Error, ErrorKind, Result};

/// How wide a file's addresses and lengths are, and where addresses count from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sizes {
    pub(crate) address: u64,
    pub(crate) length: u64,
    pub(crate) base: u64,
}

/// How many bytes a number up to `most` takes.
pub(crate) fn width_of(most: u64) -> u64 {
    u64::from(most.max(1).ilog2()) / 8 + 1
}

pub(crate) struct Block {
    pub(crate) what: &'static str,
    pub(crate) offset: u64,
    pub(crate) bytes: Vec<u8>,
    pub(crate) sizes: Sizes,
}

impl Block {
    pub(crate) fn cursor(&self) -> Cursor<'_> {
        Cursor { block: self, position: 0, end: self.bytes.len() }
    }

    /// What follows the signature.
    pub(crate) fn signed(&self, signature: &[u8]) -> Result<Cursor<'_>> {
        let mut cursor = self.cursor();
        if cursor.bytes(signature.len() as u64)? != signature {
            return Err(cursor.malformed("is damaged: it lacks its signature"));
        }
        Ok(cursor)
    }

    /// What lies between the signature and the checksum that ends the block.
    pub(crate) fn checked(&self, signature: &[u8]) -> Result<Cursor<'_>> {
        let mut cursor = self.signed(signature)?;
        let mut body = cursor.part(cursor.left().saturating_sub(4))?;
        if cursor.number(4)? != u64::from(lookup3(&self.bytes[..body.end])) {
            return Err(cursor.malformed("is damaged: its checksum does not match"));
        }
        body.part(body.left())
    }
}

#[derive(Clone)]
pub(crate) struct Cursor<'b> {
    block: &'b Block,
    position: usize,
    end: usize,
}

impl<'b> Cursor<'b> {
    pub(crate) fn malformed(&self, fault: impl Display) -> Error {
        Error::new(ErrorKind::Malformed, format!("{} at byte {} {fault}", self.block.what, self.block.offset))
    }

    pub(crate) fn sizes(&self) -> Sizes {
        self.block.sizes
    }

    pub(crate) fn left(&self) -> u64 {
        (self.end - self.position) as u64
    }

    /// In the file.
    pub(crate) fn offset(&self) -> u64 {
        self.block.offset + self.position as u64
    }

    pub(crate) fn rest(&self) -> &'b [u8] {
        &self.block.bytes[self.position..self.end]
    }

    /// The next `len` bytes, as a cursor of their own.
    pub(crate) fn part(&mut self, len: u64) -> Result<Self> {
        if len > self.left() {
            return Err(self.malformed(format_args!("is too short for a field of {len} bytes")));
        }
        let start = self.position;
        self.position += len as usize;
        Ok(Self { block: self.block, position: start, end: self.position })
    }

    pub(crate) fn bytes(&mut self, len: u64) -> Result<&'b [u8]> {
        Ok(self.part(len)?.rest())
    }

    pub(crate) fn skip(&mut self, len: u64) -> Result<&mut Self> {
        self.part(len)?;
        Ok(self)
    }

    /// The next `len` bytes, which are padded to a multiple of `alignment`.
    pub(crate) fn padded(&mut self, len: u64, alignment: u64) -> Result<Self> {
        let part = self.part(len)?;
        self.skip((len.next_multiple_of(alignment) - len).min(self.left()))?;
        Ok(part)
    }

    /// A number of `width` bytes. One that is too large for 64 bits becomes the largest.
    pub(crate) fn number(&mut self, width: u64) -> Result<u64> {
        let digits = self.bytes(width)?.iter().rev();
        Ok(digits.fold(0u64, |number, &digit| number.saturating_mul(256).saturating_add(digit.into())))
    }

    pub(crate) fn numbers(&mut self, count: u64, width: u64) -> Result<Vec<u64>> {
        (0..count).map(|_| self.number(width)).collect()
    }

    pub(crate) fn byte(&mut self) -> Result<u8> {
        Ok(self.bytes(1)?[0])
    }

    pub(crate) fn length(&mut self) -> Result<u64> {
        self.number(self.sizes().length)
    }

    /// `None` if all its bits are set.
    pub(crate) fn defined(&mut self, width: u64) -> Result<Option<u64>> {
        let mut field = self.part(width)?;
        field.rest().iter().any(|&byte| byte != 0xff).then(|| field.number(width)).transpose()
    }

    /// Counted from the start of the file. `None` if nothing was written.
    pub(crate) fn address(&mut self) -> Result<Option<u64>> {
        let Sizes { address, base, .. } = self.sizes();
        Ok(self.defined(address)?.map(|address| address.saturating_add(base)))
    }

    pub(crate) fn required_address(&mut self) -> Result<u64> {
        self.address()?.ok_or_else(|| self.malformed("lacks an address"))
    }

    /// Text that ends with a zero byte, and is padded to a multiple of `alignment`.
    pub(crate) fn text(&mut self, alignment: u64) -> Result<&'b [u8]> {
        let len = self
            .rest()
            .iter()
            .position(|&byte| byte == 0)
            .ok_or_else(|| self.malformed("has a name without an end"))?;
        Ok(&self.padded(len as u64 + 1, alignment)?.rest()[..len])
    }
}

/// Names are ASCII or UTF-8, but nothing enforces that.
pub(crate) fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
