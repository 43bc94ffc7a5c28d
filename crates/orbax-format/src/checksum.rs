//! The CRC-32C that ends OCDBT's files and the index of a zarr shard.

use crate::Result;
use crate::error::bail;

/// The bytes before the checksum at their end, if it matches.
pub(crate) fn checked<'b>(bytes: &'b [u8], what: &str) -> Result<&'b [u8]> {
    let Some((body, stored)) = bytes.split_last_chunk() else {
        bail!(Malformed, "truncated: {what} has only {} bytes", bytes.len());
    };
    let (stored, actual) = (u32::from_le_bytes(*stored), crc32c::crc32c(body));
    if stored != actual {
        bail!(Malformed, "{what} is damaged: its checksum is {actual:#010x}, and should be {stored:#010x}");
    }
    Ok(body)
}
