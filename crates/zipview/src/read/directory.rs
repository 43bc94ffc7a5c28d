//! Reads the central directory into a compact list, and checks that entries keep to their own bytes.

use std::ops::Range;
use std::sync::Arc;

use super::end;
use super::location::Location;
use super::name::Name;
use super::tail::Tail;
use crate::records::{self, LOCAL_LEN, STORED};
use crate::{Error, ErrorKind, Result};

pub(super) struct Directory<'a> {
    pub(super) names: Vec<Name<'a>>,
    pub(super) locations: Arc<[Location]>,
    pub(super) comment: &'a [u8],
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    pub(super) range: Range<u64>,
}

impl<'a> Directory<'a> {
    pub(super) fn declared_len(tail: Tail<'_>) -> Result<usize> {
        checked_count(end::find(tail)?.count)
    }

    pub(super) fn parse(tail: Tail<'a>) -> Result<Self> {
        let end = end::find(tail)?;
        // The count has been held against the directory's length.
        let (count, mut range) = (checked_count(end.count)?, end.directory_start..end.directory_start);
        let (mut names, mut locations) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for _ in 0..count {
            let corrupt = |cause: &str| {
                let message = format!("the zip's central directory is corrupt ({cause})");
                Error::new(ErrorKind::Malformed, message).at(range.end)
            };
            let header =
                records::central_header(tail.from(range.end)).ok_or_else(|| corrupt("no header is here"))?;
            let [size, packed_size, local_offset] =
                header.extent().ok_or_else(|| corrupt("a field of zip64 is too short"))?;
            names.push(Name::of(&header));
            locations.push(Location {
                central_offset: range.end,
                local_offset,
                limit: range.start,
                size,
                packed_size,
                crc: header.crc(),
                is_compressed: header.common.method != STORED,
            });
            range.end += header.common.len as u64;
        }

        // Too low a count would otherwise hide the remaining entries.
        let comment = records::comment_in_end_records(tail.needing(range.end)?).ok_or_else(|| {
            let message =
                format!("the zip's central directory does not end after its {count} declared entries");
            Error::new(ErrorKind::Malformed, message).at(range.end)
        })?;
        confine(&names, &mut locations, range.start)?;
        Ok(Self { names, locations: locations.into(), comment, range })
    }
}

fn checked_count(count: u64) -> Result<usize> {
    let count = u32::try_from(count)
        .map_err(|_| Error::new(ErrorKind::Malformed, "the zip has 2^32 entries or more"));
    count.map(|count| count as usize)
}

/// Limits each entry to the bytes before the next local header, without reading any of them.
fn confine(names: &[Name<'_>], locations: &mut [Location], directory_start: u64) -> Result<()> {
    if locations.is_sorted_by_key(|location| location.local_offset) {
        return confine_sorted(names.iter().zip(locations), directory_start);
    }
    let mut sorted: Vec<_> = names.iter().zip(locations).collect();
    sorted.sort_by_key(|(_, location)| location.local_offset);
    confine_sorted(sorted.into_iter(), directory_start)
}

fn confine_sorted<'r, 'a: 'r>(
    entries: impl DoubleEndedIterator<Item = (&'r Name<'a>, &'r mut Location)>,
    directory_start: u64,
) -> Result<()> {
    let mut limit = directory_start;
    for (name, location) in entries.rev() {
        let start = location.local_offset;
        let least_end = start.saturating_add(LOCAL_LEN as u64).saturating_add(location.packed_size);
        if least_end > limit {
            let (kind, fault) = if least_end > directory_start {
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
