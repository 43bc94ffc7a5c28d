//! Reads the central directory into a compact list, and checks that entries keep to their own bytes.

use std::io::Cursor;

use zip::read::{ArchiveOffset, Config, ZipFileEntry};
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;

use super::Location;
use crate::records::{self, END_SIGNATURE, LOCAL_LEN, STORED};
use crate::{Error, ErrorKind, Result};

pub(super) struct Directory<'a> {
    pub(super) records: Vec<Record<'a>>,
    pub(super) comment: &'a [u8],
}

pub(super) struct Record<'a> {
    pub(super) name: Name<'a>,
    pub(super) location: Location,
}

pub(super) enum Name<'a> {
    /// UTF-8 without backslashes, as nearly all names are.
    Plain(&'a str),
    Converted(Box<ConvertedName>),
}

pub(super) struct ConvertedName {
    raw: String,
    normalized: String,
}

impl<'a> Name<'a> {
    fn new(stored: &'a [u8], entry: &ZipFileEntry<'_>) -> Result<Self> {
        // The two differ when a Unicode path field overrides the stored name.
        if stored == entry.name_raw()
            && !stored.contains(&b'\\')
            && let Ok(name) = str::from_utf8(stored)
        {
            return Ok(Self::Plain(name));
        }
        let raw = entry.name().map_err(malformed)?.into_owned();
        Ok(Self::Converted(Box::new(ConvertedName { normalized: raw.replace('\\', "/"), raw })))
    }

    pub(super) fn raw(&self) -> &str {
        match self {
            Self::Plain(name) => name,
            Self::Converted(name) => &name.raw,
        }
    }

    pub(super) fn normalized(&self) -> &str {
        match self {
            Self::Plain(name) => name,
            Self::Converted(name) => &name.normalized,
        }
    }
}

impl<'a> Directory<'a> {
    pub(super) fn listing(archive: &[u8]) -> Result<ZipIterable<Cursor<&[u8]>>> {
        // Left to guess where the archive starts, `zip` guesses wrong for some checkpoints.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        // Unlike `ZipArchive`, this keeps entries whose name repeats, and builds no map of its own.
        ZipIterable::try_new(Cursor::new(archive), config).map_err(|error| not_found(archive, error))
    }

    pub(super) fn parse(archive: &'a [u8]) -> Result<Self> {
        let mut listing = Self::listing(archive)?;
        // `zip` has checked the count against the directory's length.
        let mut records = Vec::with_capacity(listing.len());
        let mut range = 0..0;
        for entry in listing.files().map_err(malformed)? {
            let entry = entry.map_err(malformed)?;
            let central_offset = to_offset(entry.central_header_start());
            let header = records::central_header(archive, central_offset)
                .ok_or_else(|| Error::new(ErrorKind::Truncated, "the central directory is truncated"))?;
            if records.is_empty() {
                range.start = central_offset;
            }
            range.end = central_offset + header.len;
            let location = Location {
                central_offset,
                local_offset: to_offset(entry.header_start()),
                limit: range.start,
                size: entry.size(),
                packed_size: entry.compressed_size(),
                crc: entry.crc32(),
                is_compressed: header.method != STORED,
            };
            records.push(Record { name: Name::new(header.name, &entry)?, location });
        }

        // Too low a count would otherwise hide the remaining entries.
        let comment =
            archive.get(range.end..).and_then(records::comment_in_end_records).ok_or_else(|| {
                let count = records.len();
                let message =
                    format!("the zip's central directory does not end after its {count} declared entries");
                Error::new(ErrorKind::Malformed, message).at(range.end as u64)
            })?;
        confine(&mut records, range.start)?;
        Ok(Self { records, comment })
    }
}

/// An offset too large for this platform is past the end of any slice.
fn to_offset(claimed: u64) -> usize {
    usize::try_from(claimed).unwrap_or(usize::MAX)
}

/// Limits each entry to the bytes before the next local header, without reading any of them.
fn confine(records: &mut [Record<'_>], directory_start: usize) -> Result<()> {
    if records.is_sorted_by_key(|record| record.location.local_offset) {
        return confine_sorted(records.iter_mut(), directory_start);
    }
    let mut sorted: Vec<_> = records.iter_mut().collect();
    sorted.sort_by_key(|record| record.location.local_offset);
    confine_sorted(sorted.into_iter(), directory_start)
}

fn confine_sorted<'r, 'a: 'r>(
    records: impl DoubleEndedIterator<Item = &'r mut Record<'a>>,
    directory_start: usize,
) -> Result<()> {
    let mut limit = directory_start;
    for Record { name, location } in records.rev() {
        let start = location.local_offset as u64;
        let least_end = start.saturating_add(LOCAL_LEN as u64).saturating_add(location.packed_size);
        if least_end > limit as u64 {
            let (kind, fault) = if least_end > directory_start as u64 {
                (ErrorKind::Truncated, "reach past the end of the archive's data")
            } else {
                (ErrorKind::Overlap, "exceed their bounds and overlap the next entry")
            };
            let message = format!("its {} bytes {fault}, at offset {limit}", location.packed_size);
            return Err(Error::new(kind, message).in_entry(name.raw()).at(start));
        }
        location.limit = limit;
        limit = location.local_offset;
    }
    Ok(())
}

fn not_found(archive: &[u8], error: ZipError) -> Error {
    // The end record is followed by at most a comment of 64 KiB. One that holds less than its
    // 18 bytes of fields is as good as none.
    let tail = &archive[archive.len().saturating_sub(22 + 0xffff)..archive.len().saturating_sub(18)];
    if tail.windows(4).any(|window| window == END_SIGNATURE) {
        let message = format!("the zip is truncated or its central directory is corrupt ({error})");
        return Error::new(ErrorKind::Malformed, message);
    }
    if archive.starts_with(b"PK") {
        Error::new(ErrorKind::Truncated, "the zip is truncated: it lacks its central directory")
    } else {
        Error::new(ErrorKind::Malformed, "not a zip archive: it has no central directory")
    }
}

fn malformed(error: ZipError) -> Error {
    Error::new(ErrorKind::Malformed, format!("the zip's central directory is corrupt ({error})"))
}
