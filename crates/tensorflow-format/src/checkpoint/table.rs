//! The sorted table of LevelDB, as far as TensorFlow writes it.

use std::collections::BTreeMap;

use protoview::varint;

use super::checksum_of;
use crate::{Error, ErrorKind, Result};

pub(super) const MAGIC: &[u8] = b"\x57\xfb\x80\x8b\x24\x75\x47\xdb";
const FOOTER: usize = 48;
/// Keys share their start with the key before. Writers stop that every 16 keys, which bounds their size.
const KEY_BYTES_PER_BYTE: usize = 32;

fn damaged(what: &str) -> Error {
    Error::malformed(format_args!("the index is damaged: {what}"))
}

fn number(bytes: &mut &[u8]) -> Result<usize> {
    varint(bytes).and_then(|number| number.try_into().ok()).ok_or_else(|| damaged("a number ends early"))
}

/// All entries by their keys.
pub(super) fn entries(file: &[u8]) -> Result<BTreeMap<Vec<u8>, &[u8]>> {
    let Some(end) = file.len().checked_sub(FOOTER).filter(|_| file.ends_with(MAGIC)) else {
        return Err(Error::malformed("truncated: the index does not end with its signature"));
    };
    let (blocks, mut footer) = file.split_at(end);
    for _ in 0..2 {
        number(&mut footer)?;
    }
    let (mut entries, mut next) = (BTreeMap::new(), 0);
    for (_, handle) in block(blocks, footer, &mut 0)? {
        entries.extend(block(blocks, handle, &mut next)?);
    }
    Ok(entries)
}

/// The entries of the block that `handle` points to. It must not start before `next`, which is moved past it.
fn block<'f>(file: &'f [u8], mut handle: &[u8], next: &mut usize) -> Result<Vec<(Vec<u8>, &'f [u8])>> {
    let (offset, len) = (number(&mut handle)?, number(&mut handle)?);
    let parts = file.get(offset..).filter(|_| offset >= *next).and_then(|rest| rest.split_at_checked(len));
    let Some((contents, [compression, a, b, c, d, ..])) = parts else {
        return Err(damaged("a block lies outside the file, or overlaps another"));
    };
    *next = offset + len;
    if checksum_of(crc32c::crc32c(&file[offset..=*next])) != u32::from_le_bytes([*a, *b, *c, *d]) {
        return Err(damaged(&format!("the block at offset {offset} does not match its checksum")));
    }
    if *compression != 0 {
        return Err(Error::new(ErrorKind::Unsupported, "an index that is compressed is not supported"));
    }
    let without_restarts = contents.split_last_chunk().and_then(|(rest, &count)| {
        rest.get(..rest.len().checked_sub((u32::from_le_bytes(count) as usize).checked_mul(4)?)?)
    });
    let mut rest = without_restarts.ok_or_else(|| damaged("a block is shorter than its trailer"))?;
    let (mut entries, mut key, mut key_bytes) = (Vec::new(), Vec::new(), 0);
    while !rest.is_empty() {
        let [shared, key_len, value_len] = [number(&mut rest)?, number(&mut rest)?, number(&mut rest)?];
        let ending = rest.split_off(..key_len).filter(|_| shared <= key.len());
        let (ending, value) =
            ending.zip(rest.split_off(..value_len)).ok_or_else(|| damaged("an entry ends early"))?;
        key.truncate(shared);
        key.extend(ending);
        key_bytes += key.len();
        if key_bytes / KEY_BYTES_PER_BYTE > len {
            return Err(damaged("its keys are too long"));
        }
        entries.push((key.clone(), value));
    }
    Ok(entries)
}
