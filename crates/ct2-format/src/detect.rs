//! Recognizing a format that has no magic number.

use crate::DType;

/// Whether `bytes` begin as a CTranslate2 model does. Looks at no more than the first 1,100 bytes.
///
/// The format has no magic number, so try the formats that have one first. A later version, or a file that is
/// damaged further on, still counts, so that [`Model::parse`](crate::Model::parse) can say what is wrong with it.
///
/// ```
/// assert!(ct2_format::is_model(b"\x06\0\0\0\x0c\0WhisperSpec\0"));
/// assert!(!ct2_format::is_model(b"PK\x03\x04"));
/// ```
pub fn is_model(bytes: &[u8]) -> bool {
    match split_u32(bytes) {
        Some((1, rest)) => begins_with_a_variable(rest).unwrap_or(false),
        Some((2..=127, rest)) => skip_printable(rest, MAX_SPEC_LEN).is_some(),
        _ => false,
    }
}

/// Whether [`is_model`] would recognize a file with this spec name.
pub(crate) fn is_spec_name(name: &str) -> bool {
    is_printable(name.as_bytes(), MAX_SPEC_LEN)
}

const MAX_SPEC_LEN: usize = 255;
const MAX_FIRST_NAME_LEN: usize = 1023;
const MAX_FIRST_RANK: u8 = 8;

/// Version 1 has no spec name to go by.
fn begins_with_a_variable(bytes: &[u8]) -> Option<bool> {
    let (count, rest) = split_u32(bytes)?;
    let (&rank, rest) = skip_printable(rest, MAX_FIRST_NAME_LEN)?.split_first()?;
    let &width = rest.get(4 * usize::from(rank))?;
    Some(count >= 1 && rank <= MAX_FIRST_RANK && DType::from_width(width.into()).is_some())
}

fn split_u32(bytes: &[u8]) -> Option<(u32, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u32::from_le_bytes(*number), rest))
}

fn skip_printable(bytes: &[u8], max_len: usize) -> Option<&[u8]> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (string, rest) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
    let text = string.get(..string.len().checked_sub(1)?)?;
    (is_printable(text, max_len) && string.ends_with(&[0])).then_some(rest)
}

fn is_printable(text: &[u8], max_len: usize) -> bool {
    (1..=max_len).contains(&text.len()) && text.iter().all(|byte| (b' '..=b'~').contains(byte))
}
