//! The layout of the zip records that this crate reads or writes.

pub(crate) const LOCAL_SIGNATURE: &[u8; 4] = b"PK\x03\x04";
pub(crate) const CENTRAL_SIGNATURE: &[u8; 4] = b"PK\x01\x02";
#[cfg(feature = "write")]
pub(crate) const DESCRIPTOR_SIGNATURE: &[u8; 4] = b"PK\x07\x08";
pub(crate) const END_SIGNATURE: &[u8; 4] = b"PK\x05\x06";
pub(crate) const ZIP64_END_SIGNATURE: &[u8; 4] = b"PK\x06\x06";
pub(crate) const ZIP64_LOCATOR_SIGNATURE: &[u8; 4] = b"PK\x06\x07";

/// The length of a local header without its name and extra field.
pub(crate) const LOCAL_LEN: usize = 30;
pub(crate) const CENTRAL_LEN: usize = 46;
pub(crate) const END_LEN: usize = 22;
pub(crate) const ZIP64_LOCATOR_LEN: usize = 20;

pub(crate) const STORED: u16 = 0;
pub(crate) const DEFLATED: u16 = 8;
const ENCRYPTED_FLAG: u16 = 1;
const ZIP64_END_LEN: usize = 56;
const ZIP64_FIELD: u16 = 1;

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

pub(crate) struct CentralHeader<'a> {
    pub(crate) common: Header<'a>,
    fixed: &'a [u8; CENTRAL_LEN],
    extra: &'a [u8],
}

impl<'a> CentralHeader<'a> {
    pub(crate) fn crc(&self) -> u32 {
        u32_at(self.fixed, 16)
    }

    /// The size, the packed size and the offset of the local header. `None` if zip64's field lacks one.
    pub(crate) fn extent(&self) -> Option<[u64; 3]> {
        let mut numbers = [24, 20, 42].map(|at| u64::from(u32_at(self.fixed, at)));
        let Some(mut wide) = self.extra_field(ZIP64_FIELD) else { return Some(numbers) };
        // It should hold only those that do not fit, but some writers give all three.
        let has_all = wide.len() >= 24;
        for number in numbers.iter_mut().filter(|number| has_all || **number == u64::from(u32::MAX)) {
            let (bytes, rest) = wide.split_first_chunk()?;
            (*number, wide) = (u64::from_le_bytes(*bytes), rest);
        }
        Some(numbers)
    }

    pub(crate) fn extra_field(&self, id: u16) -> Option<&'a [u8]> {
        let mut rest = self.extra;
        loop {
            let (head, fields) = rest.split_first_chunk::<4>()?;
            let field;
            (field, rest) = fields.split_at_checked(usize::from(u16_at(head, 2)))?;
            if u16_at(head, 0) == id {
                return Some(field);
            }
        }
    }
}

/// What the end record says, or zip64's in its place.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub(crate) is_split: bool,
    pub(crate) count: u64,
    pub(crate) directory_start: u64,
}

pub(crate) fn central_header(bytes: &[u8]) -> Option<CentralHeader<'_>> {
    let (fixed, rest) = bytes.split_first_chunk::<CENTRAL_LEN>()?;
    let (name, rest) = rest.split_at_checked(usize::from(u16_at(fixed, 28)))?;
    let extra = rest.get(..usize::from(u16_at(fixed, 30)))?;
    let common = Header {
        is_encrypted: u16_at(fixed, 8) & ENCRYPTED_FLAG != 0,
        method: u16_at(fixed, 10),
        name,
        len: CENTRAL_LEN + name.len() + extra.len() + usize::from(u16_at(fixed, 32)),
    };
    fixed.starts_with(CENTRAL_SIGNATURE).then_some(CentralHeader { common, fixed, extra })
}

pub(crate) fn end(bytes: &[u8]) -> Option<End> {
    let fixed = comment_in_end_records(bytes).and(bytes.first_chunk::<END_LEN>())?;
    let is_split = u16_at(fixed, 4) != u16_at(fixed, 6);
    Some(End { is_split, count: u16_at(fixed, 10).into(), directory_start: u32_at(fixed, 16).into() })
}

/// Where zip64's end record is.
pub(crate) fn zip64_locator(bytes: &[u8]) -> Option<u64> {
    let fixed = bytes.first_chunk::<ZIP64_LOCATOR_LEN>()?;
    fixed.starts_with(ZIP64_LOCATOR_SIGNATURE).then(|| u64_at(fixed, 8))
}

pub(crate) fn zip64_end(bytes: &[u8]) -> Option<End> {
    let fixed = bytes.first_chunk::<ZIP64_END_LEN>()?;
    fixed.starts_with(ZIP64_END_SIGNATURE).then(|| End {
        is_split: u32_at(fixed, 16) != u32_at(fixed, 20),
        count: u64_at(fixed, 32),
        directory_start: u64_at(fixed, 48),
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

fn u64_at<const N: usize>(record: &[u8; N], at: usize) -> u64 {
    u64::from(u32_at(record, at)) | u64::from(u32_at(record, at + 4)) << 32
}
