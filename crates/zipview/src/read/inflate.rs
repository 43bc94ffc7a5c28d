//! Inflates an entry while holding it to its declared length and checksum.

use std::fmt;
use std::io::{self, BufRead, Read};

use zlib_rs::{Inflate, InflateFlush, Status};

use super::location::Location;
use super::tail::Tail;
use crate::{Error, ErrorKind, Result};

/// Output is made in pieces that are still in cache when the checksum reads them.
const PIECE_LEN: usize = 256 << 10;

/// A stream of a deflated entry's bytes. The read that reaches the end checks the length and the CRC-32.
///
/// Errors convert back to this crate's with [`Error::from`](crate::Error), and those of `R` pass unchanged.
pub struct Inflater<R> {
    packed: R,
    location: Location,
    name: Box<[u8]>,
    stream: Inflate,
    crc: crc32fast::Hasher,
    // An entry of no bytes at all is taken as empty, whatever its method.
    has_ended: bool,
}

impl Location {
    /// Inflates the entry from `packed`, which gives the bytes that follow its
    /// [header](Self::header_len).
    pub fn inflate<R: BufRead>(&self, tail: Tail<'_>, packed: R) -> Inflater<R> {
        Inflater::new(*self, self.name(tail), packed)
    }
}

impl<R: BufRead> Inflater<R> {
    pub(super) fn new(location: Location, name: &[u8], packed: R) -> Self {
        let (stream, crc) = (Inflate::new(false, 15), crc32fast::Hasher::new());
        Self { packed, location, name: name.into(), stream, crc, has_ended: location.packed_size == 0 }
    }

    pub(super) fn position(&self) -> u64 {
        self.stream.total_out()
    }

    /// Fills `out`, which must not reach past the declared size.
    pub(super) fn fill(&mut self, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            if self.has_ended {
                let (actual, size) = (self.position(), self.location.size);
                return Err(self.corrupt(&format!("it ends after {actual} of the declared {size} bytes")));
            }
            let piece_len = out.len().min(PIECE_LEN);
            let written = self.step(&mut out[..piece_len])?;
            out = &mut out[written..];
        }
        Ok(())
    }

    /// Discards output up to `position`, which must not be past the declared size.
    pub(super) fn skip_to(&mut self, position: u64) -> Result<()> {
        let next_len = |from: u64| position.saturating_sub(from).min(PIECE_LEN as u64) as usize;
        let mut scratch = vec![0; next_len(self.position())];
        while self.position() < position {
            self.fill(&mut scratch[..next_len(self.position())])?;
        }
        Ok(())
    }

    /// Inflates what is left, and checks that the stream ends there with the right checksum.
    pub(super) fn finish(&mut self) -> Result<()> {
        let size = self.location.size;
        self.skip_to(size)?;
        while !self.has_ended && self.position() == size {
            self.step(&mut [0])?;
        }
        if self.position() > size {
            return Err(self.corrupt(&format!("it exceeds the declared {size} bytes")));
        }
        self.location.compare_crc(&self.name, self.crc.clone().finalize())
    }

    /// Makes some progress or fails, and returns the number of bytes written.
    fn step(&mut self, out: &mut [u8]) -> Result<usize> {
        let (consumed, position) = (self.stream.total_in(), self.position());
        let status = self
            .stream
            .decompress(self.packed.fill_buf()?, out, InflateFlush::NoFlush)
            .map_err(|error| self.corrupt(self.stream.error_message().unwrap_or(error.as_str())))?;
        self.packed.consume((self.stream.total_in() - consumed) as usize);
        let written = (self.position() - position) as usize;
        self.has_ended = status == Status::StreamEnd;
        if !self.has_ended && written == 0 && self.stream.total_in() == consumed {
            return Err(self.corrupt("it is truncated"));
        }
        self.crc.update(&out[..written]);
        Ok(written)
    }

    fn corrupt(&self, reason: &str) -> Error {
        self.location.blame(
            Error::new(ErrorKind::CorruptStream, format!("corrupt deflate stream: {reason}")),
            &self.name,
        )
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.location.size.saturating_sub(self.position()).min(out.len() as u64) as usize;
        self.fill(&mut out[..len])?;
        if self.position() >= self.location.size {
            self.finish()?;
        }
        Ok(len)
    }
}

impl<R> fmt::Debug for Inflater<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inflater").field("location", &self.location).finish_non_exhaustive()
    }
}
