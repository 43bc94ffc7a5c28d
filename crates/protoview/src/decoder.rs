//! Turns a repeated field into little-endian bytes, as a stream.

use std::io::{self, BufReader, Read};

use micropb::{DecodeError, PbDecoder, StdReader};

use crate::field::complaint;
use crate::{Encoded, Field, Value, Wire};

/// Bytes that are decoded at a time.
const BATCH: usize = 16 << 10;

type Decoded<T> = Result<T, DecodeError<io::Error>>;

impl Encoded {
    /// Decodes `encoded`, the bytes of [`range`](Self::range), in constant memory. Reading to the end checks the
    /// count, and damage is [`InvalidData`](std::io::ErrorKind::InvalidData).
    pub fn decoder<R: Read>(&self, encoded: R) -> impl Read + use<R> {
        Decoder::new(self.clone(), encoded)
    }
}

struct Decoder<R: Read> {
    of: Encoded,
    source: PbDecoder<StdReader<BufReader<R>>>,
    /// In the file.
    position: u64,
    run_end: u64,
    batch: Vec<u8>,
    taken: usize,
    made: u64,
    /// The last element so far.
    last: Vec<u8>,
}

fn invalid(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

impl<R: Read> Decoder<R> {
    fn new(of: Encoded, encoded: R) -> Self {
        let capacity = (of.range.end - of.range.start).clamp(1, BATCH as u64) as usize;
        let source = PbDecoder::new(StdReader(BufReader::with_capacity(capacity, encoded)));
        let (position, last) = (of.range.start, vec![0; of.repeat]);
        Self { of, source, position, run_end: position, batch: Vec::new(), taken: 0, made: 0, last }
    }

    fn push(&mut self, number: u64) {
        self.batch.extend_from_slice(&number.to_le_bytes());
        self.batch.truncate(self.batch.len() - 8 + self.of.wire.width() as usize);
    }

    fn packed_number(&mut self) -> Decoded<()> {
        let before = self.source.bytes_read();
        let number = match self.of.wire {
            Wire::Varint(_) => self.source.decode_varint64()?,
            Wire::Fixed32 => self.source.decode_fixed32()?.into(),
            Wire::Fixed64 => self.source.decode_fixed64()?,
        };
        self.position += self.source.bytes_read().wrapping_sub(before) as u64;
        self.push(number);
        if self.position > self.run_end { Err(DecodeError::UnexpectedEof) } else { Ok(()) }
    }

    fn field(&mut self) -> Decoded<()> {
        let field = Field::decode(&mut self.source, self.position)?;
        let is_ours = field.number == self.of.number;
        if field.whole.end > self.of.range.end || (is_ours && !self.of.wire.fits(&field.value)) {
            return Err(DecodeError::WrongWireType);
        }
        self.position = field.whole.end;
        match (field.value, is_ours) {
            (Value::Bytes(run), true) => (self.position, self.run_end) = (run.start, run.end),
            (Value::Bytes(other), false) => {
                let len = usize::try_from(other.end - other.start).map_err(|_| DecodeError::WrongLen)?;
                self.source.skip_bytes(len)?;
            }
            (Value::Varint(number) | Value::Fixed64(number), true) => self.push(number),
            (Value::Fixed32(number), true) => self.push(number.into()),
            (_, false) => {}
        }
        Ok(())
    }

    fn refill(&mut self) -> io::Result<()> {
        self.batch.clear();
        self.taken = 0;
        while self.batch.len() < BATCH && self.position < self.of.range.end {
            let step = if self.position < self.run_end { self.packed_number() } else { self.field() };
            step.map_err(|cause| match cause {
                DecodeError::Reader(cause) => cause,
                cause => invalid(complaint(&cause, self.position)),
            })?;
        }
        let (Encoded { len, repeat, .. }, width) = (self.of.clone(), self.of.wire.width());
        if self.batch.is_empty() && self.made < len {
            if repeat == 0 || !self.made.is_multiple_of(repeat as u64) {
                let (wanted, found) = (len / width, self.made / width);
                return Err(invalid(format_args!("its shape needs {wanted} values, but it has {found}")));
            }
            self.batch = self.last.repeat((len - self.made).min(BATCH as u64) as usize / repeat);
        }
        self.made += self.batch.len() as u64;
        if self.made > len {
            return Err(invalid(format_args!("it has more than the {} values of its shape", len / width)));
        }
        if let Some(start) = self.batch.len().checked_sub(repeat) {
            self.last.copy_from_slice(&self.batch[start..]);
        }
        Ok(())
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.batch.len() {
            self.refill().inspect_err(|_| self.batch.clear())?;
        }
        let len = (&self.batch[self.taken..]).read(out)?;
        self.taken += len;
        Ok(len)
    }
}
