use std::io::Read;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{Region, inflate};
use crate::error::bail;
use crate::{Error, Limit, Result};

/// A deflated entry that is read more often than this is kept. A crafted one can be slow to inflate however
/// little it holds, and have any number of views.
const MAX_STREAMED: u32 = 4;

/// The bytes that one or more tensors are views of. Its length is known without touching it.
///
/// Whatever lies just before the data is checked on the first read, not on opening: touching it costs a
/// page fault for every storage, and a seek when the file is cold.
pub(crate) struct Storage {
    id: u64,
    len: usize,
    region: Region,
    framing: Framing,
    /// How often it was inflated without being kept.
    streamed: AtomicU32,
}

enum Framing {
    /// The region is the data.
    None,
    /// The region is a little-endian `u64` with this value, and then the data.
    Counted(u64),
    /// The region is a zip archive.
    Entry { location: zipview::Location, data: OnceLock<Result<Region>> },
}

impl Storage {
    fn framed(region: Region, len: usize, framing: Framing) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            len,
            region,
            framing,
            streamed: AtomicU32::new(0),
        })
    }

    pub(crate) fn new(region: Region) -> Arc<Self> {
        let len = region.len();
        Self::framed(region, len, Framing::None)
    }

    /// `len` bytes that follow their element count at `offset`, as before PyTorch 1.6.
    pub(crate) fn counted(file: &Region, offset: usize, count: usize, len: usize) -> Result<Arc<Self>> {
        Ok(Self::framed(file.claim(offset, len.saturating_add(8))?, len, Framing::Counted(count as u64)))
    }

    pub(crate) fn of_entry(archive: &Region, entry: &zipview::Entry<'_, '_>) -> Result<Arc<Self>> {
        let Ok(len) = usize::try_from(entry.size()) else {
            bail!(Unsupported, "entry {:?} is too large for this platform", entry.name());
        };
        Ok(Self::framed(
            archive.clone(),
            len,
            Framing::Entry { location: entry.location(), data: OnceLock::new() },
        ))
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether reading has to inflate first.
    pub(crate) fn is_deflated(&self) -> bool {
        matches!(&self.framing, Framing::Entry { location, data } if location.is_compressed() && data.get().is_none())
    }

    /// The region that holds the data, and the data's offset in it. Deflated data is inflated and kept.
    #[inline]
    pub(crate) fn place(&self) -> Result<(&Region, usize)> {
        match &self.framing {
            Framing::None => Ok((&self.region, 0)),
            Framing::Counted(count) if self.region.starts_with(&count.to_le_bytes()) => Ok((&self.region, 8)),
            Framing::Counted(count) => {
                let at = self.region.start();
                let mismatch =
                    format_args!("the storage at byte {at} does not match its declared {count} elements");
                Err(Error::malformed(mismatch).in_file(self.region.path()))
            }
            Framing::Entry { location, data } => {
                Ok((data.get_or_init(|| self.resolve(location)).as_ref().map_err(Error::clone)?, 0))
            }
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        self.place().map(|(region, offset)| &region[offset..])
    }

    pub(crate) fn region(&self) -> Result<Region> {
        self.place().and_then(|(region, offset)| region.after(offset))
    }

    /// Reads from the start, inflating only as far as is read, and keeping nothing.
    pub(crate) fn reader(&self) -> Result<Box<dyn Read + '_>> {
        match &self.framing {
            Framing::Entry { location, .. } if self.is_deflated() => {
                Ok(Box::new(self.open(location)?.reader()))
            }
            _ => Ok(Box::new(self.bytes()?)),
        }
    }

    fn open(&self, location: &zipview::Location) -> Result<zipview::Data<'_>> {
        location.open(&self.region).map_err(|cause| Error::malformed(cause).in_file(self.region.path()))
    }

    fn resolve(&self, location: &zipview::Location) -> Result<Region> {
        let data = self.open(location)?;
        if let Some(stored) = data.stored() {
            return Ok(self.region.share(stored));
        }
        self.region.context().check(Limit::Expansion, data.size())?;
        inflate(self.region.context(), data.reader()).map_err(|error| error.in_file(self.region.path()))
    }

    /// Whether to inflate `len` bytes straight into their destination and keep nothing. A smaller part is
    /// likely one of many, and inflating anew for each would take quadratic time.
    pub(crate) fn streams(&self, len: usize) -> bool {
        self.is_deflated()
            && len.saturating_add(4096) >= self.len / 2
            && self.streamed.load(Relaxed) < MAX_STREAMED
    }

    /// Says that `len` bytes are about to be read, for the sake of reading ahead.
    pub(crate) fn note_read(&self, len: usize) {
        self.region.note_read(len);
    }

    /// Fills `out` from `offset` on.
    pub(crate) fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        if let Framing::Entry { location, .. } = &self.framing
            && self.streams(out.len())
        {
            self.streamed.fetch_add(1, Relaxed);
            let read = self.open(location)?.read_into(offset as u64, out);
            return read.map_err(|cause| Error::malformed(cause).in_file(self.region.path()));
        }
        out.copy_from_slice(&self.bytes()?[offset..][..out.len()]);
        Ok(())
    }

    pub(crate) fn prefetch(&self, range: Range<usize>) -> Result<()> {
        match &self.framing {
            Framing::Entry { location, .. } if self.is_deflated() => {
                self.region.prefetch(self.open(location)?.range())
            }
            _ => self
                .place()
                .map(|(region, offset)| region.prefetch(offset + range.start..offset + range.end))?,
        }
        Ok(())
    }
}
