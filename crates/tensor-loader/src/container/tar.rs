use zipview::TarIndex;

use crate::source::{Region, parse_stream};
use crate::{Error, Result};

pub(crate) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// Reads the header of each member, and none of their data.
pub(crate) fn read_tar(archive: &Region) -> Result<TarIndex> {
    archive
        .scattered(|| parse_stream(archive.reader(), |headers| TarIndex::read(headers, archive.len())))?
        .map_err(Error::malformed)
}
