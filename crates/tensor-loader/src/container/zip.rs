//! A zip, of which only the end is fetched to list it.

use std::sync::Arc;

use zipview::{Entry, Location, Tail, Zip};

use crate::offsets::capped;
use crate::source::{Bytes, Framing, Packed, Region, Storage, Unpacked};
use crate::{Error, Limit, Result};

pub(crate) fn is_zip(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

/// The lengths of the zips that `file` consists of, if there are several. That is how `torch.save` to one
/// handle twice comes out, and each file of a distributed checkpoint. A zip reader would see only one.
pub(crate) fn concatenated_zips(file: &Region) -> Result<Vec<u64>> {
    // PyTorch always ends with a zip64 record of 56 bytes, its locator of 20 and an end record of 22.
    const END_RECORDS: usize = 98;
    let claimed_len = |tail: &[u8]| {
        let locator = tail.last_chunk::<END_RECORDS>()?[56..].strip_prefix(b"PK\x06\x07")?;
        u64::from_le_bytes(*locator[4..].first_chunk()?).checked_add(END_RECORDS as u64)
    };
    let starts_zip = |start: u64| Ok::<_, Error>(file.after(start)?.head(4)?.starts_with(b"PK\x03\x04"));
    let (mut lens, mut end) = (Vec::new(), file.len());
    while end > 0
        && starts_zip(0)?
        && let Some(len) = claimed_len(&file.part(0..end).tail(END_RECORDS)?).filter(|&len| len <= end)
        && starts_zip(end - len)?
    {
        lens.push(len);
        end -= len;
    }
    lens.reverse();
    Ok(if end == 0 && lens.len() > 1 { lens } else { Vec::new() })
}

/// The end of an archive, from its central directory on.
struct Directory {
    bytes: Bytes,
    start: u64,
}

impl Directory {
    fn tail(&self) -> Tail<'_> {
        Tail::new(&self.bytes, self.start)
    }
}

pub(crate) struct ZipArchive<'z> {
    pub(crate) zip: Zip<'z>,
    pub(super) region: &'z Region,
    listing: Arc<Listing>,
}

/// What the storages of one archive share.
struct Listing {
    directory: Directory,
    locations: Arc<[Location]>,
}

/// Lists the zip that `region` holds, and hands it to `read`.
pub(crate) fn with_zip<T>(region: &Region, read: impl FnOnce(&ZipArchive<'_>) -> Result<T>) -> Result<T> {
    let mut needed = 4 << 10;
    loop {
        let bytes = region.tail(needed)?;
        let directory = Directory { start: region.len() - bytes.region().len(), bytes };
        let tail = directory.tail();
        // Entries are paid for before they are listed, since inflated bytes can hold millions.
        let listed = match Zip::declared_len_of_tail(tail) {
            Ok(entries) => region.context().charge(Limit::Steps, entries).map(|()| Zip::parse_tail(tail))?,
            Err(cause) => Err(cause),
        };
        match listed {
            Ok(zip) => {
                let directory = Directory { bytes: directory.bytes.clone(), start: directory.start };
                let listing = Arc::new(Listing { directory, locations: zip.locations() });
                return read(&ZipArchive { zip, region, listing });
            }
            Err(cause) if cause.kind() == zipview::ErrorKind::Incomplete && directory.start > 0 => {
                let missing = capped(region.len().saturating_sub(cause.offset().unwrap_or(0)));
                // Half as much again at least, so that a crafted archive cannot lead back byte by byte.
                needed = missing.max(directory.bytes.len() / 2 * 3);
            }
            Err(cause) => return Err(Error::malformed(cause)),
        }
    }
}

impl ZipArchive<'_> {
    pub(crate) fn storage(&self, entry: &Entry<'_, '_>) -> Arc<Storage> {
        let framing = EntryFraming { listing: self.listing.clone(), index: entry.index() };
        Storage::framed(self.region.part(entry.location().range()), entry.size(), framing)
    }

    /// Says that the first bytes of these entries are about to be read, so that they are fetched together.
    pub(crate) fn expect_heads(&self, positions: impl Iterator<Item = usize>) -> Result<()> {
        const HEAD: u64 = 1 << 10;
        self.region.expect(positions.filter_map(|position| self.zip.get(position)).map(|entry| {
            let (range, data) = (entry.location().range(), entry.location().packed_size());
            range.start..range.end - data.saturating_sub(HEAD)
        }))
    }

    /// Reads every entry, to check its length and its CRC.
    pub(crate) fn verify(&self) -> Result<()> {
        self.zip.entries().try_for_each(|entry| {
            let storage = self.storage(&entry);
            self.region.context().charge_verifying(if storage.is_packed() { storage.len() } else { 0 })?;
            storage.verify()
        })
    }
}

struct EntryFraming {
    listing: Arc<Listing>,
    index: usize,
}

impl EntryFraming {
    fn location(&self) -> &Location {
        &self.listing.locations[self.index]
    }
}

impl Framing for EntryFraming {
    fn header_len(&self, bytes: &[u8]) -> Result<usize> {
        self.location().header_len(self.listing.directory.tail(), bytes).map_err(Error::malformed)
    }

    fn packed_len(&self) -> Option<u64> {
        self.location().is_compressed().then(|| self.location().packed_size())
    }

    fn unpack<'p>(&self, packed: Packed<'p>) -> Unpacked<'p> {
        if self.location().is_compressed() {
            Box::new(self.location().inflate(self.listing.directory.tail(), packed))
        } else {
            packed
        }
    }

    fn has_crc(&self) -> bool {
        self.location().has_crc()
    }

    fn check_crc(&self, actual: u32) -> Result<()> {
        self.location().check_crc(self.listing.directory.tail(), actual).map_err(Error::malformed)
    }
}
