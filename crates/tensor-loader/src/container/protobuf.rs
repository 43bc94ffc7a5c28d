//! Files that `protoview` walks: how it reads them, and the numbers that it leaves in them.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use protoview::{Encoded, Input};

use crate::offsets::FileRange;
use crate::source::{Framing, Packed, Region, Skimmer, Storage, Unpacked};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Headers(Skimmer);

impl Input for Headers {
    fn size(&self) -> u64 {
        self.0.len()
    }

    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        self.0.at(offset, len).map_err(io::Error::other)
    }

    fn expect(&mut self, ranges: &[Range<u64>]) -> io::Result<()> {
        self.0.expect(ranges.iter().cloned()).map_err(io::Error::other)
    }
}

/// Runs a parser that reads a header here and there.
pub(crate) fn parse<T>(file: &Region, parser: impl FnOnce(Headers) -> protoview::Result<T>) -> Result<T> {
    file.scattered(|| parser(Headers(Skimmer::new(file)?)).map_err(convert_error))
}

pub(crate) fn convert_error(cause: protoview::Error) -> Error {
    match cause.into_io() {
        Ok(ours) => Error::of_stream(ours),
        Err(cause) if cause.kind() == protoview::ErrorKind::Unsupported => {
            Error::new(ErrorKind::Unsupported, cause)
        }
        Err(cause) => Error::malformed(cause),
    }
}

pub(crate) fn part(file: &Region, range: &Range<u64>) -> Result<Region> {
    file.claim(range.start, range.size())
}

/// Numbers that are decoded as they are read, just as compressed data is inflated.
pub(crate) fn decoded(file: &Region, numbers: &Encoded) -> Result<Arc<Storage>> {
    Ok(Storage::framed(part(file, &numbers.range())?, numbers.decoded_len(), Numbers(numbers.clone())))
}

struct Numbers(Encoded);

impl Framing for Numbers {
    fn header_len(&self, _bytes: &[u8]) -> Result<usize> {
        Ok(0)
    }

    fn packed_len(&self) -> Option<u64> {
        Some(self.0.range().size())
    }

    fn unpack<'p>(&self, packed: Packed<'p>) -> Unpacked<'p> {
        Box::new(self.0.decoder(packed))
    }
}
