//! The start of a file.

use crate::cursor::Sizes;
use crate::error::bail;
use crate::reader::Reader;
use crate::{Result, Source};

/// Starts a file, or follows a user block of 512, 1,024, 2,048… bytes.
pub const SIGNATURE: [u8; 8] = *b"\x89HDF\r\n\x1a\n";

/// Where the signature is, if this is an HDF5 file.
///
/// # Errors
///
/// If the source fails.
pub fn find_signature(source: &impl Source) -> Result<Option<u64>> {
    let size = source.size()?;
    let further = (9..63).map(|power| 1 << power).collect();
    for offsets in [vec![0], further] {
        let mut found: Vec<_> =
            offsets.into_iter().filter(|at| at + 8 <= size).map(|at| (at, [0; 8])).collect();
        source.read(&mut found.iter_mut().map(|(at, bytes)| (*at, &mut bytes[..])).collect::<Vec<_>>())?;
        if let Some(&(at, _)) = found.iter().find(|(_, bytes)| *bytes == SIGNATURE) {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

/// Gives the sizes, and the address of the root group.
pub(crate) async fn read(reader: &Reader<'_>, base: u64) -> Result<(Sizes, u64)> {
    let mut block = reader.start("the superblock", base, 256).await?;
    let mut start = block.signed(&SIGNATURE)?;
    let version = start.byte()?;
    if version > 3 {
        bail!(Unsupported, "the superblock has version {version}, and those up to 3 are supported");
    }
    let (address, length) = (start.skip(if version < 2 { 4 } else { 0 })?.number(1)?, start.number(1)?);
    if ![address, length].iter().all(|width| matches!(width, 2 | 4 | 8 | 16)) {
        return Err(
            start.malformed(format_args!("gives {address} bytes to an address and {length} to a length"))
        );
    }
    block.sizes = Sizes { address, length, base };
    let mut fields = if version < 2 {
        block.cursor()
    } else {
        block.bytes.truncate(16 + 4 * address as usize);
        block.checked(&[])?
    };
    let stated_base = fields.skip([24, 28, 12, 12][usize::from(version)])?.number(address)?;
    // A user block may have been put in front since.
    let end = fields.skip(address)?.number(address)?.saturating_sub(stated_base).saturating_add(base);
    if end > reader.len {
        bail!(
            Malformed,
            "truncated: the superblock says that the file has {end} bytes, but it has {}",
            reader.len
        );
    }
    let root = fields.skip(if version < 2 { address + length } else { 0 })?.required_address()?;
    Ok((block.sizes, root))
}
