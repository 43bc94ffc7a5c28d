//! Reads the central directory into a compact list, and checks that entries keep to their own bytes.

use std::cell::Cell;
use std::sync::Arc;

use zip::read::{ArchiveOffset, Config, ZipFileEntry};
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;

use super::location::Location;
use super::tail::{Tail, TailStream, incomplete};
use crate::records::{self, END_SIGNATURE, LOCAL_LEN, STORED};
use crate::{Error, ErrorKind, Result};

pub(super) struct Directory<'a> {
    pub(super) names: Vec<Name<'a>>,
    pub(super) locations: Arc<[Location]>,
    pub(super) comment: &'a [u8],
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
    pub(super) fn declared_len(tail: Tail<'_>) -> Result<usize> {
        with_listing(tail, |listing| Ok(listing.len()))
    }

    pub(super) fn parse(tail: Tail<'a>) -> Result<Self> {
        with_listing(tail, |listing| Self::collect(tail, listing))
    }

    fn collect(tail: Tail<'a>, mut listing: ZipIterable<TailStream<'_>>) -> Result<Self> {
        if u32::try_from(listing.len()).is_err() {
            return Err(Error::new(ErrorKind::Malformed, "the zip has 2^32 entries or more"));
        }
        // `zip` has checked the count against the directory's length.
        let (mut names, mut locations) =
            (Vec::with_capacity(listing.len()), Vec::with_capacity(listing.len()));
        let mut range = 0..0;
        for entry in listing.files().map_err(malformed)? {
            let entry = entry.map_err(malformed)?;
            let central_offset = to_offset(entry.central_header_start());
            let header = records::central_header(tail.from(central_offset))
                .ok_or_else(|| Error::new(ErrorKind::Truncated, "the central directory is truncated"))?;
            if names.is_empty() {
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
            names.push(Name::new(header.name, &entry)?);
            locations.push(location);
        }

        // Too low a count would otherwise hide the remaining entries.
        let comment = records::comment_in_end_records(tail.from(range.end)).ok_or_else(|| {
            let count = names.len();
            let message =
                format!("the zip's central directory does not end after its {count} declared entries");
            Error::new(ErrorKind::Malformed, message).at(range.end as u64)
        })?;
        confine(&names, &mut locations, range.start)?;
        Ok(Self { names, locations: locations.into(), comment })
    }
}

/// An offset too large for this platform is past the end of any slice.
fn to_offset(claimed: u64) -> usize {
    usize::try_from(claimed).unwrap_or(usize::MAX)
}

/// Limits each entry to the bytes before the next local header, without reading any of them.
fn confine(names: &[Name<'_>], locations: &mut [Location], directory_start: usize) -> Result<()> {
    if locations.is_sorted_by_key(|location| location.local_offset) {
        return confine_sorted(names.iter().zip(locations), directory_start);
    }
    let mut sorted: Vec<_> = names.iter().zip(locations).collect();
    sorted.sort_by_key(|(_, location)| location.local_offset);
    confine_sorted(sorted.into_iter(), directory_start)
}

fn confine_sorted<'r, 'a: 'r>(
    entries: impl DoubleEndedIterator<Item = (&'r Name<'a>, &'r mut Location)>,
    directory_start: usize,
) -> Result<()> {
    let mut limit = directory_start;
    for (name, location) in entries.rev() {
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

/// The end record is followed by at most a comment of 64 KiB.
const END_SEARCH: usize = 22 + 0xffff;

/// One that holds less than its 18 bytes of fields is as good as none.
fn has_end_record(tail: Tail<'_>) -> bool {
    let [start, end] = [END_SEARCH, 18].map(|len| tail.bytes.len().saturating_sub(len));
    tail.bytes[start..end].windows(4).rev().any(|window| window == END_SIGNATURE)
}

fn with_listing<T>(tail: Tail<'_>, list: impl FnOnce(ZipIterable<TailStream<'_>>) -> Result<T>) -> Result<T> {
    // Without an end record, `zip` would search all the way back to the start.
    if tail.start > 0 && !has_end_record(tail) {
        let needed = tail.end().saturating_sub(END_SEARCH);
        return Err(if needed < tail.start { incomplete(needed as u64) } else { truncated() });
    }
    // Left to guess where the archive starts, `zip` guesses wrong for some checkpoints.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let missed = Cell::new(None);
    // Unlike `ZipArchive`, this keeps entries whose name repeats, and builds no map of its own.
    let listing = ZipIterable::try_new(TailStream { tail, position: 0, missed: &missed }, config);
    let listed = listing.map_err(|error| not_found(tail, error)).and_then(list);
    missed.get().map_or(listed, |offset| Err(incomplete(offset)))
}

fn truncated() -> Error {
    Error::new(ErrorKind::Truncated, "the zip is truncated: it lacks its central directory")
}

fn not_found(tail: Tail<'_>, error: ZipError) -> Error {
    if has_end_record(tail) {
        let message = format!("the zip is truncated or its central directory is corrupt ({error})");
        Error::new(ErrorKind::Malformed, message)
    } else if tail.bytes.starts_with(b"PK") {
        truncated()
    } else {
        Error::new(ErrorKind::Malformed, "not a zip archive: it has no central directory")
    }
}

fn malformed(error: ZipError) -> Error {
    Error::new(ErrorKind::Malformed, format!("the zip's central directory is corrupt ({error})"))
}
