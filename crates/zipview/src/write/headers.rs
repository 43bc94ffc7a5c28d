//! Encodes the records around an entry's data, and those at the end of the archive.

use super::EntryOptions;
use crate::records::{
    CENTRAL_SIGNATURE, DEFLATED, DESCRIPTOR_SIGNATURE, END_SIGNATURE, LOCAL_LEN, LOCAL_SIGNATURE, STORED,
    ZIP64_END_SIGNATURE, ZIP64_LOCATOR_SIGNATURE,
};
use crate::{Error, ErrorKind, Result};

/// Names are UTF-8, and sizes follow the data.
const FLAGS: u16 = 0x0808;
/// Midnight on 1 January 1980, the earliest there is, so that equal input gives equal bytes.
const TIME_AND_DATE: u32 = 0x0021_0000;
const BASIC_VERSION: u16 = 20;
const ZIP64_VERSION: u16 = 45;
const MADE_ON_UNIX: u16 = 0x0300 | ZIP64_VERSION;
const ZIP64_FIELD: u16 = 0x0001;
/// The extra field of Android's `zipalign`: the alignment, then padding.
const ALIGNMENT_FIELD: u16 = 0xd935;
/// A 32-bit field with this value refers to its zip64 counterpart.
const SATURATED: u64 = u32::MAX as u64;

/// Appends integers in little-endian order, each at the width of its type.
macro_rules! put {
    ($out:expr, $($field:expr),+) => {{ $($out.extend_from_slice(&$field.to_le_bytes());)+ }};
}

pub(super) struct EntryHeaders {
    name: String,
    offset: u64,
    options: EntryOptions,
}

#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub(super) crc: u32,
    pub(super) size: u64,
    pub(super) packed_size: u64,
}

impl Totals {
    fn need_zip64(self) -> bool {
        self.size.max(self.packed_size) >= SATURATED
    }
}

impl EntryHeaders {
    pub(super) fn new(name: &str, offset: u64, options: EntryOptions) -> Result<Self> {
        let fault = if name.len() > usize::from(u16::MAX) {
            "a name may have at most 65535 bytes"
        } else if name.contains('\0') {
            // Python's reader cuts the name there.
            "a name may not contain NUL"
        } else if options.alignment > 1 << 15 {
            "the alignment may be at most 32768"
        } else {
            return Ok(Self { name: name.to_owned(), offset, options });
        };
        Err(Error::new(ErrorKind::InvalidInput, fault).in_entry(name))
    }

    pub(super) fn local(&self) -> Vec<u8> {
        let mut extra = Vec::new();
        if self.announces_zip64() {
            put!(extra, ZIP64_FIELD, 16u16, 0u64, 0u64);
        }
        let alignment = u64::from(self.options.alignment.max(1));
        let unpadded_end = self.offset + (LOCAL_LEN + self.name.len() + extra.len()) as u64;
        if unpadded_end % alignment != 0 {
            let field_end = unpadded_end + 6;
            let padding = (field_end.next_multiple_of(alignment) - field_end) as u16;
            put!(extra, ALIGNMENT_FIELD, padding + 2, self.options.alignment);
            extra.resize(extra.len() + usize::from(padding), 0);
        }

        let (version, size) =
            if self.announces_zip64() { (ZIP64_VERSION, u32::MAX) } else { (BASIC_VERSION, 0) };
        let mut out = LOCAL_SIGNATURE.to_vec();
        put!(out, version, FLAGS, self.method(), TIME_AND_DATE, 0u32, size, size);
        put!(out, self.name.len() as u16, extra.len() as u16);
        out.extend_from_slice(self.name.as_bytes());
        out.extend_from_slice(&extra);
        out
    }

    pub(super) fn descriptor(&self, totals: Totals) -> Vec<u8> {
        let mut out = DESCRIPTOR_SIGNATURE.to_vec();
        if self.announces_zip64() || totals.need_zip64() {
            put!(out, totals.crc, totals.packed_size, totals.size);
        } else {
            put!(out, totals.crc, totals.packed_size as u32, totals.size as u32);
        }
        out
    }

    pub(super) fn push_central(&self, totals: Totals, out: &mut Vec<u8>) {
        let mut wide = Vec::new();
        let (mut size, mut packed_size) = (totals.size as u32, totals.packed_size as u32);
        if totals.need_zip64() {
            put!(wide, totals.size, totals.packed_size);
            (size, packed_size) = (u32::MAX, u32::MAX);
        }
        if self.offset >= SATURATED {
            put!(wide, self.offset);
        }
        let extra_len = if wide.is_empty() { 0 } else { 4 + wide.len() as u16 };
        let version = if wide.is_empty() && !self.announces_zip64() { BASIC_VERSION } else { ZIP64_VERSION };
        let mode: u32 = if self.name.ends_with('/') { 0o040_755 } else { 0o100_644 };

        out.extend_from_slice(CENTRAL_SIGNATURE);
        put!(out, MADE_ON_UNIX, version, FLAGS, self.method(), TIME_AND_DATE, totals.crc, packed_size, size);
        // The zeros are the comment's length, the disk and the internal attributes.
        put!(out, self.name.len() as u16, extra_len, 0u16, 0u16, 0u16, mode << 16, saturate(self.offset));
        out.extend_from_slice(self.name.as_bytes());
        if !wide.is_empty() {
            put!(out, ZIP64_FIELD, wide.len() as u16);
            out.extend_from_slice(&wide);
        }
    }

    fn method(&self) -> u16 {
        if self.options.is_deflated { DEFLATED } else { STORED }
    }

    fn announces_zip64(&self) -> bool {
        // Deflate makes random data slightly longer.
        self.options.size_hint >= SATURATED - SATURATED / 256
    }
}

/// The records that follow a directory of `count` entries and `len` bytes at `offset`.
pub(super) fn end_records(count: u64, offset: u64, len: u64, comment: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    if count >= u64::from(u16::MAX) || offset.max(len) >= SATURATED {
        out.extend_from_slice(ZIP64_END_SIGNATURE);
        put!(out, 44u64, MADE_ON_UNIX, ZIP64_VERSION, 0u32, 0u32, count, count, len, offset);
        out.extend_from_slice(ZIP64_LOCATOR_SIGNATURE);
        put!(out, 0u32, offset + len, 1u32);
    }
    let count = u16::try_from(count).unwrap_or(u16::MAX);
    out.extend_from_slice(END_SIGNATURE);
    put!(out, 0u16, 0u16, count, count, saturate(len), saturate(offset), comment.len() as u16);
    out.extend_from_slice(comment);
    out
}

fn saturate(value: u64) -> u32 {
    u32::try_from(value).unwrap_or(u32::MAX)
}
