//! The layout of the zip records that this crate reads or writes itself.

pub(crate) const LOCAL_SIGNATURE: &[u8; 4] = b"PK\x03\x04";
pub(crate) const CENTRAL_SIGNATURE: &[u8; 4] = b"PK\x01\x02";
pub(crate) const DESCRIPTOR_SIGNATURE: &[u8; 4] = b"PK\x07\x08";
pub(crate) const END_SIGNATURE: &[u8; 4] = b"PK\x05\x06";
pub(crate) const ZIP64_END_SIGNATURE: &[u8; 4] = b"PK\x06\x06";
pub(crate) const ZIP64_LOCATOR_SIGNATURE: &[u8; 4] = b"PK\x06\x07";

/// The length of a local header without its name and extra field.
pub(crate) const LOCAL_LEN: usize = 30;
const CENTRAL_LEN: usize = 46;
const END_LEN: usize = 22;
const ZIP64_LOCATOR_LEN: usize = 20;

pub(crate) const STORED: u16 = 0;
pub(crate) const DEFLATED: u16 = 8;
const ENCRYPTED_FLAG: u16 = 1;

/// The fields that an entry's local and central headers both have.
pub(crate) struct Header<'a> {
    pub(crate) is_encrypted: bool,
    pub(crate) method: u16,
    pub(crate) name: &'a [u8],
    /// The whole record's length, with its name, extra field and comment.
    pub(crate) len: usize,
}

/// A local header. Its sizes are the 32-bit fields, which may be placeholders.
pub(crate) struct LocalHeader<'a> {
    pub(crate) common: Header<'a>,
    pub(crate) packed_size: u32,
    pub(crate) size: u32,
}

pub(crate) fn central_header(bytes: &[u8]) -> Option<Header<'_>> {
    let (fixed, rest) = bytes.split_first_chunk::<CENTRAL_LEN>()?;
    let name = rest.get(..usize::from(u16_at(fixed, 28)))?;
    fixed.starts_with(CENTRAL_SIGNATURE).then(|| Header {
        is_encrypted: u16_at(fixed, 8) & ENCRYPTED_FLAG != 0,
        method: u16_at(fixed, 10),
        name,
        len: CENTRAL_LEN + name.len() + usize::from(u16_at(fixed, 30)) + usize::from(u16_at(fixed, 32)),
    })
}

pub(crate) fn local_header(bytes: &[u8]) -> Option<LocalHeader<'_>> {
    let (fixed, rest) = bytes.split_first_chunk::<LOCAL_LEN>()?;
    let name = rest.get(..usize::from(u16_at(fixed, 26)))?;
    fixed.starts_with(LOCAL_SIGNATURE).then(|| LocalHeader {
        common: Header {
            is_encrypted: u16_at(fixed, 6) & ENCRYPTED_FLAG != 0,
            method: u16_at(fixed, 8),
            name,
            len: LOCAL_LEN + name.len() + usize::from(u16_at(fixed, 28)),
        },
        packed_size: u32_at(fixed, 18),
        size: u32_at(fixed, 22),
    })
}

/// The archive's comment, or `None` if `tail` does not start with the end records.
pub(crate) fn comment_in_end_records(mut tail: &[u8]) -> Option<&[u8]> {
    if let Some(record) = tail.strip_prefix(ZIP64_END_SIGNATURE) {
        let (len, rest) = record.split_first_chunk()?;
        tail = rest.get(usize::try_from(u64::from_le_bytes(*len)).ok()?..)?;
    }
    if tail.starts_with(ZIP64_LOCATOR_SIGNATURE) {
        tail = tail.get(ZIP64_LOCATOR_LEN..)?;
    }
    let (fixed, rest) = tail.split_first_chunk::<END_LEN>()?;
    rest.get(..usize::from(u16_at(fixed, 20))).filter(|_| fixed.starts_with(END_SIGNATURE))
}

fn u16_at<const N: usize>(record: &[u8; N], at: usize) -> u16 {
    u16::from_le_bytes([record[at], record[at + 1]])
}

fn u32_at<const N: usize>(record: &[u8; N], at: usize) -> u32 {
    u32::from_le_bytes([record[at], record[at + 1], record[at + 2], record[at + 3]])
}
