//! Where an entry lies, and the checks made when it is opened.

use std::ops::Range;

use super::tail::Tail;
use crate::records::{self, DEFLATED, Header, LocalHeader, STORED};
use crate::{Error, ErrorKind, Result};

/// Deflate spends at least two bits on a match of at most 258 bytes.
const MAX_DEFLATE_RATIO: u64 = 1032;
const OTHER_METHODS: [(u16, &str); 7] =
    [(9, "deflate64"), (12, "bzip2"), (14, "lzma"), (93, "zstd"), (95, "xz"), (98, "ppmd"), (99, "aes")];

/// Where an entry lies in its archive. It borrows nothing, so it can outlive the [`Zip`](crate::Zip).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub(super) central_offset: u64,
    pub(super) local_offset: u64,
    /// Where the next entry or the central directory starts.
    pub(super) limit: u64,
    pub(super) size: u64,
    pub(super) packed_size: u64,
    pub(super) crc: u32,
    pub(super) is_compressed: bool,
}

impl Location {
    /// The uncompressed size that the directory declares.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the entry is compressed, so that its bytes cannot be borrowed.
    pub fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// The size of the data as it is stored.
    pub fn packed_size(&self) -> u64 {
        self.packed_size
    }

    /// The entry's part of the archive: its local header, its data, and whatever lies before the next entry.
    pub fn range(&self) -> Range<u64> {
        self.local_offset..self.limit
    }

    /// Whether it declares a CRC-32. One of 0 counts as absent, because PyTorch can be told to write none.
    pub fn has_crc(&self) -> bool {
        self.crc != 0
    }

    /// Checks the local header and gives its length, which is where in [`range`](Self::range) the data
    /// starts. This is [`open`](Self::open) for an archive that is not in memory.
    ///
    /// `tail` is the one that was parsed, and `start` holds the first bytes of the range: all that are not
    /// accounted for by the [`packed_size`](Self::packed_size) are enough.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn header_len(&self, tail: Tail<'_>, start: &[u8]) -> Result<usize> {
        let central = records::central_header(tail.from(self.central_offset))
            .map(|central| central.common)
            .filter(|central| (central.method != STORED) == self.is_compressed)
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "the location belongs to another archive"))?;
        self.check_header(start, &central).map_err(|error| self.blame(error, central.name))
    }

    /// Compares the CRC-32 of the entry's uncompressed bytes with the declared one.
    ///
    /// # Errors
    ///
    /// If they differ.
    pub fn check_crc(&self, tail: Tail<'_>, actual: u32) -> Result<()> {
        self.compare_crc(self.name(tail), actual)
    }

    pub(super) fn compare_crc(&self, name: &[u8], actual: u32) -> Result<()> {
        let declared = self.crc;
        if !self.has_crc() || declared == actual {
            return Ok(());
        }
        let message = format!("wrong checksum: its CRC-32 is {actual:08x}, not the declared {declared:08x}");
        Err(self.blame(Error::new(ErrorKind::Checksum, message), name))
    }

    pub(super) fn name<'a>(&self, tail: Tail<'a>) -> &'a [u8] {
        records::central_header(tail.from(self.central_offset)).map_or(&[], |central| central.common.name)
    }

    pub(super) fn blame(&self, error: Error, name: &[u8]) -> Error {
        error.in_entry(String::from_utf8_lossy(name)).at(self.local_offset)
    }

    fn check_header(&self, start: &[u8], central: &Header<'_>) -> Result<usize> {
        let local = records::local_header(start).ok_or_else(|| {
            Error::new(ErrorKind::HeaderMismatch, "no local header signature where the directory points")
        })?;
        if central.is_encrypted || local.common.is_encrypted {
            return Err(Error::new(ErrorKind::Encrypted, "it is encrypted, and passwords are not supported"));
        }
        self.check_method(central.method)?;
        if let Some(field) = self.differing_field(&local, central) {
            let message = format!("the local header and the central directory disagree on its {field}");
            return Err(Error::new(ErrorKind::HeaderMismatch, message));
        }

        let end = self.local_offset.saturating_add(local.common.len as u64).saturating_add(self.packed_size);
        if end > self.limit {
            let message = format!("its data ends at offset {end}, beyond its bounds at {}", self.limit);
            return Err(Error::new(ErrorKind::Overlap, message));
        }
        Ok(local.common.len)
    }

    fn check_method(&self, method: u16) -> Result<()> {
        let Self { size, packed_size, .. } = *self;
        let (kind, message) = match method {
            STORED if size == packed_size => return Ok(()),
            DEFLATED if size <= packed_size.saturating_mul(MAX_DEFLATE_RATIO) => return Ok(()),
            STORED => (
                ErrorKind::Malformed,
                format!("size mismatch: it is stored in {packed_size} bytes but declares {size}"),
            ),
            DEFLATED => (
                ErrorKind::CorruptStream,
                format!("its size of {size} bytes exceeds what {packed_size} deflated bytes can hold"),
            ),
            _ => {
                let name = OTHER_METHODS
                    .iter()
                    .find(|(known, _)| *known == method)
                    .map_or("unknown", |(_, name)| name);
                (ErrorKind::UnsupportedMethod, format!("unsupported compression method {method} ({name})"))
            }
        };
        Err(Error::new(kind, message))
    }

    fn differing_field(&self, local: &LocalHeader<'_>, central: &Header<'_>) -> Option<&'static str> {
        // Streaming writers leave 0 here, and zip64 writers all ones.
        let agrees =
            |local: u32, central: u64| local == 0 || local == u32::MAX || u64::from(local) == central;
        if local.common.name != central.name {
            Some("name")
        } else if local.common.method != central.method {
            Some("compression method")
        } else if !agrees(local.size, self.size) || !agrees(local.packed_size, self.packed_size) {
            Some("size")
        } else {
            None
        }
    }
}
