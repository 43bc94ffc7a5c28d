//! The bytes of an opened entry.

use std::fmt;
use std::ops::Range;

use super::inflate::Inflater;
use super::location::Location;
use super::reader::Reader;
use super::tail::Tail;
use crate::{Error, ErrorKind, Result};

/// The data of an entry whose local header has been checked.
///
/// Inflating to the end always checks the CRC-32; stored data is checked only by [`Data::verify`].
/// A CRC-32 of 0 counts as absent, because PyTorch can be told to write none.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    packed: &'a [u8],
    start: u64,
    name: &'a [u8],
    location: Location,
}

impl Location {
    /// Checks the entry's local header and finds its data. `archive` is the slice that was parsed.
    ///
    /// # Errors
    ///
    /// If the local header disagrees with the directory; if the entry is encrypted, or neither stored
    /// nor deflated; if its data is out of bounds or cannot expand to the declared size.
    pub fn open<'a>(&self, archive: &'a [u8]) -> Result<Data<'a>> {
        self.open_in(Tail::new(archive, 0))
    }

    pub(super) fn open_in<'a>(&self, tail: Tail<'a>) -> Result<Data<'a>> {
        let start = self.local_offset + self.header_len(tail, tail.needing(self.local_offset)?)? as u64;
        let packed = &tail.from(start)[..self.packed_size as usize];
        Ok(Data { packed, start, name: self.name(tail), location: *self })
    }
}

impl<'a> Data<'a> {
    /// The uncompressed size.
    pub fn size(&self) -> u64 {
        self.location.size
    }

    /// Where the raw, perhaps compressed, bytes lie in the slice that holds the archive. For one that is larger than
    /// memory, use [`Location::range`] and [`Location::header_len`].
    pub fn range(&self) -> Range<usize> {
        let start = usize::try_from(self.start).unwrap_or(usize::MAX);
        start..start.saturating_add(self.packed.len())
    }

    /// The bytes themselves, unless they are compressed.
    pub fn stored(&self) -> Option<&'a [u8]> {
        (!self.location.is_compressed).then_some(self.packed)
    }

    /// The uncompressed bytes as a seekable stream.
    pub fn reader(&self) -> Reader<'a> {
        Reader::new(self.location, self.name, self.packed)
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
        let mut inflater = self.inflater();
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
            Some(stored) => self.location.compare_crc(self.name, crc32fast::hash(stored)),
            None => self.inflater().finish(),
        }
    }

    fn inflater(&self) -> Inflater<&'a [u8]> {
        Inflater::new(self.location, self.name, self.packed)
    }

    #[cold]
    fn error(&self, kind: ErrorKind, message: String) -> Error {
        self.location.blame(Error::new(kind, message), self.name)
    }
}

impl fmt::Debug for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data").field("range", &self.range()).field("size", &self.size()).finish()
    }
}
