//! The bytes of an opened entry.

use std::fmt;
use std::ops::Range;

use super::inflate::Inflater;
use super::{Location, Reader};
use crate::{Error, ErrorKind, Result};

/// The data of an entry whose local header has been checked.
///
/// Inflating to the end always checks the CRC-32; stored data is checked only by [`Data::verify`].
/// A CRC-32 of 0 counts as absent, because PyTorch can be told to write none.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub(super) packed: &'a [u8],
    pub(super) start: usize,
    pub(super) name: &'a [u8],
    pub(super) location: Location,
}

impl<'a> Data<'a> {
    /// The uncompressed size.
    pub fn size(&self) -> u64 {
        self.location.size
    }

    /// Where the raw, perhaps compressed, bytes lie in the archive.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.packed.len()
    }

    /// The bytes themselves, unless they are compressed.
    pub fn stored(&self) -> Option<&'a [u8]> {
        (!self.location.is_compressed).then_some(self.packed)
    }

    /// The uncompressed bytes as a seekable stream.
    pub fn reader(&self) -> Reader<'a> {
        Reader::new(*self)
    }

    /// Fills `out` with the uncompressed bytes from position `skip` on.
    ///
    /// A deflated entry is inflated straight into `out`, and then to its end to check it. To read
    /// only its start, use [`Data::reader`].
    ///
    /// # Errors
    ///
    /// If the entry ends before `out` is full, or if it is deflated and corrupt.
    pub fn read_into(&self, skip: u64, out: &mut [u8]) -> Result<()> {
        let (len, size) = (out.len(), self.size());
        if skip.checked_add(len as u64).is_none_or(|end| end > size) {
            let message = format!("{len} bytes from position {skip} reach past the end of its {size} bytes");
            return Err(self.error(ErrorKind::InvalidInput, message));
        }
        if let Some(stored) = self.stored() {
            out.copy_from_slice(&stored[skip as usize..][..len]);
            return Ok(());
        }
        let mut inflater = Inflater::new(*self);
        inflater.skip_to(skip)?;
        inflater.fill(out)?;
        inflater.finish()
    }

    /// The uncompressed bytes in a new vector.
    ///
    /// # Errors
    ///
    /// If there is not enough memory, or if the entry is deflated and corrupt.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let size = self.size();
        let mut bytes = usize::try_from(size)
            .ok()
            .and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok())
            .ok_or_else(|| {
                self.error(ErrorKind::OutOfMemory, format!("cannot allocate {size} bytes of memory"))
            })?;
        self.read_into(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Checks the length and the CRC-32, in constant memory.
    ///
    /// # Errors
    ///
    /// If either is wrong, or if the deflate stream is invalid.
    pub fn verify(&self) -> Result<()> {
        match self.stored() {
            Some(stored) => self.check_crc(crc32fast::hash(stored)),
            None => Inflater::new(*self).finish(),
        }
    }

    pub(super) fn check_crc(&self, actual: u32) -> Result<()> {
        let declared = self.location.crc;
        if declared == 0 || declared == actual {
            return Ok(());
        }
        let message = format!("wrong checksum: its CRC-32 is {actual:08x}, not the declared {declared:08x}");
        Err(self.error(ErrorKind::Checksum, message))
    }

    #[cold]
    pub(super) fn error(&self, kind: ErrorKind, message: String) -> Error {
        self.location.blame(Error::new(kind, message), self.name)
    }
}

impl fmt::Debug for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data").field("range", &self.range()).field("size", &self.size()).finish()
    }
}
