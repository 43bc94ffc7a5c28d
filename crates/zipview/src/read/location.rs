//! Where an entry lies, and the checks made when it is opened.

use std::ops::Range;

use super::Data;
use crate::records::{self, DEFLATED, Header, LocalHeader, STORED};
use crate::{Error, ErrorKind, Result};

/// Deflate spends at least two bits on a match of at most 258 bytes.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Where an entry lies in its archive. It borrows nothing, so it can outlive the [`Zip`](crate::Zip).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub(super) central_offset: usize,
    pub(super) local_offset: usize,
    /// Where the next entry or the central directory starts.
    pub(super) limit: usize,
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

    /// Checks the entry's local header and finds its data. `archive` is the slice that was parsed.
    ///
    /// # Errors
    ///
    /// If the local header disagrees with the directory; if the entry is encrypted, or neither stored
    /// nor deflated; if its data is out of bounds or cannot expand to the declared size.
    pub fn open<'a>(&self, archive: &'a [u8]) -> Result<Data<'a>> {
        let central = records::central_header(archive, self.central_offset)
            .filter(|central| (central.method != STORED) == self.is_compressed)
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "the location belongs to another archive"))?;
        let range = self.find_data(archive, &central).map_err(|error| self.blame(error, central.name))?;
        Ok(Data { packed: &archive[range.clone()], start: range.start, name: central.name, location: *self })
    }

    pub(super) fn blame(&self, error: Error, name: &[u8]) -> Error {
        error.in_entry(String::from_utf8_lossy(name)).at(self.local_offset as u64)
    }

    fn find_data(&self, archive: &[u8], central: &Header<'_>) -> Result<Range<usize>> {
        let local = records::local_header(archive, self.local_offset).ok_or_else(|| {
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

        let start = self.local_offset + local.common.len;
        let end = (start as u64).saturating_add(self.packed_size);
        if end > self.limit as u64 {
            let message = format!("its data ends at offset {end}, beyond its bounds at {}", self.limit);
            return Err(Error::new(ErrorKind::Overlap, message));
        }
        Ok(start..end as usize)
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
                let name = zip::CompressionMethod::name_from_u16(method).to_lowercase();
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
