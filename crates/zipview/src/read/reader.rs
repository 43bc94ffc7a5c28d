//! An entry as `Read + Seek`.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

use super::inflate::Inflater;
use super::location::Location;
use crate::Result;

/// A stream of an entry's uncompressed bytes.
///
/// Seeking is free by itself. In a deflated entry, the next read inflates up to the new position,
/// from the start if that lies backwards, and a read that reaches the end checks the CRC-32.
/// Errors convert back to this crate's with [`Error::from`](crate::Error).
pub struct Reader<'a> {
    location: Location,
    name: &'a [u8],
    packed: &'a [u8],
    position: u64,
    inflater: Option<Inflater<&'a [u8]>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(location: Location, name: &'a [u8], packed: &'a [u8]) -> Self {
        Self { location, name, packed, position: 0, inflater: None }
    }

    fn inflate(&mut self, out: &mut [u8]) -> Result<()> {
        // After a failure the inflater stays taken, so a retry meets the same fault again.
        let resumable = self.inflater.take().filter(|inflater| inflater.position() <= self.position);
        let mut inflater = resumable.unwrap_or_else(|| Inflater::new(self.location, self.name, self.packed));
        inflater.skip_to(self.position)?;
        inflater.fill(out)?;
        if inflater.position() == self.location.size {
            inflater.finish()?;
        }
        self.inflater = Some(inflater);
        Ok(())
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Some(remaining) = self.location.size.checked_sub(self.position) else {
            return Ok(0);
        };
        let len = remaining.min(out.len() as u64) as usize;
        if self.location.is_compressed {
            self.inflate(&mut out[..len])?;
        } else {
            out[..len].copy_from_slice(&self.packed[self.position as usize..][..len]);
        }
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.location.size.checked_add_signed(offset),
        };
        self.position = position.ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "cannot seek to a negative or overflowing position")
        })?;
        Ok(self.position)
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("location", &self.location).field("position", &self.position).finish()
    }
}
