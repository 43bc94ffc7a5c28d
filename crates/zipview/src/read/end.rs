//! Finds the records at an archive's end, which say where its central directory is.

use super::tail::{Tail, incomplete};
use crate::records::{self, CENTRAL_LEN, CENTRAL_SIGNATURE, END_LEN, END_SIGNATURE, End, ZIP64_LOCATOR_LEN};
use crate::{Error, ErrorKind, Result};

/// The end record is followed by at most a comment of 64 KiB.
const END_SEARCH: usize = END_LEN + 0xffff;

/// The last end record that points to a directory. A comment may hold what only looks like one.
pub(super) fn find(tail: Tail<'_>) -> Result<End> {
    let first = tail.bytes.len().saturating_sub(END_SEARCH);
    let places = tail.bytes[first..].windows(4).enumerate().rev().filter(|(_, word)| word == END_SIGNATURE);
    let mut first_fault = None;
    for place in places.map(|(place, _)| first + place).filter(|place| tail.bytes.len() - place >= END_LEN) {
        match read(tail, tail.start + place as u64) {
            Err(fault) if fault.kind() != ErrorKind::Incomplete => drop(first_fault.get_or_insert(fault)),
            outcome => return outcome,
        }
    }
    let earliest = tail.end().saturating_sub(END_SEARCH as u64);
    Err(match first_fault {
        _ if earliest < tail.start => incomplete(earliest),
        Some(fault) => fault,
        None if tail.start > 0 || tail.bytes.starts_with(b"PK") => {
            Error::new(ErrorKind::Truncated, "the zip is truncated: it lacks its central directory")
        }
        None => Error::new(ErrorKind::Malformed, "not a zip archive: it has no central directory"),
    })
}

fn read(tail: Tail<'_>, at: u64) -> Result<End> {
    let corrupt = |cause: &str| {
        let message = format!("the zip is truncated or its central directory is corrupt ({cause})");
        Error::new(ErrorKind::Malformed, message).at(at)
    };
    let mut end = records::end(tail.needing(at)?).ok_or_else(|| corrupt("its comment is cut off"))?;
    if let Some(locator) = at.checked_sub(ZIP64_LOCATOR_LEN as u64) {
        if let Some(record) = records::zip64_locator(tail.needing(locator)?) {
            end = records::zip64_end(tail.needing(record)?).unwrap_or(end);
        }
    }
    if end.is_split {
        return Err(Error::new(
            ErrorKind::Malformed,
            "the zip is one of several disks, which are not supported",
        ));
    }
    if at.checked_sub(end.directory_start).is_none_or(|room| end.count > room / CENTRAL_LEN as u64) {
        return Err(corrupt("it has no room for its entries"));
    }
    if end.count > 0 && !tail.needing(end.directory_start)?.starts_with(CENTRAL_SIGNATURE) {
        return Err(corrupt("it is not where the end record says"));
    }
    Ok(end)
}
