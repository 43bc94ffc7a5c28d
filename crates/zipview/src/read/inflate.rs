//! Inflates an entry while holding it to its declared length and checksum.

use zlib_rs::{Inflate, InflateFlush, Status};

use super::Data;
use crate::{Error, ErrorKind, Result};

/// Output is made in pieces that are still in cache when the checksum reads them.
const PIECE_LEN: usize = 256 << 10;

pub(super) struct Inflater<'a> {
    data: Data<'a>,
    stream: Inflate,
    crc: crc32fast::Hasher,
    // An entry of no bytes at all is taken as empty, whatever its method.
    has_ended: bool,
}

impl<'a> Inflater<'a> {
    pub(super) fn new(data: Data<'a>) -> Self {
        let (stream, crc) = (Inflate::new(false, 15), crc32fast::Hasher::new());
        Self { data, stream, crc, has_ended: data.packed.is_empty() }
    }

    pub(super) fn position(&self) -> u64 {
        self.stream.total_out()
    }

    /// Fills `out`, which must not reach past the declared size.
    pub(super) fn fill(&mut self, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            if self.has_ended {
                let (actual, size) = (self.position(), self.data.size());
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
        let size = self.data.size();
        self.skip_to(size)?;
        while !self.has_ended && self.position() == size {
            self.step(&mut [0])?;
        }
        if self.position() > size {
            return Err(self.corrupt(&format!("it exceeds the declared {size} bytes")));
        }
        self.data.check_crc(self.crc.clone().finalize())
    }

    /// Makes some progress or fails, and returns the number of bytes written.
    fn step(&mut self, out: &mut [u8]) -> Result<usize> {
        let (consumed, position) = (self.stream.total_in(), self.position());
        let input = &self.data.packed[consumed as usize..];
        let status = self
            .stream
            .decompress(input, out, InflateFlush::NoFlush)
            .map_err(|error| self.corrupt(self.stream.error_message().unwrap_or(error.as_str())))?;
        let written = (self.position() - position) as usize;
        self.has_ended = status == Status::StreamEnd;
        if !self.has_ended && written == 0 && self.stream.total_in() == consumed {
            return Err(self.corrupt("it is truncated"));
        }
        self.crc.update(&out[..written]);
        Ok(written)
    }

    fn corrupt(&self, reason: &str) -> Error {
        self.data.error(ErrorKind::CorruptStream, format!("corrupt deflate stream: {reason}"))
    }
}
