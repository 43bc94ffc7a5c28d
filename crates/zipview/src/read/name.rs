//! The name of a zip's entry, as text.

use std::borrow::Cow;

use crate::records::CentralHeader;

/// The upper half of the code page that a name has unless it is UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
                     └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";
const UNICODE_PATH: u16 = 0x7075;

pub(super) enum Name<'a> {
    /// UTF-8 without backslashes, as nearly all names are.
    Plain(&'a str),
    Converted(Box<ConvertedName>),
}

pub(super) struct ConvertedName {
    raw: String,
    normalized: String,
}

impl<'a> Name<'a> {
    pub(super) fn of(header: &CentralHeader<'a>) -> Self {
        let stored = unicode_path(header).unwrap_or(header.common.name);
        match std::str::from_utf8(stored).map_or_else(|_| from_cp437(stored).into(), Cow::Borrowed) {
            Cow::Borrowed(name) if !name.contains('\\') => Self::Plain(name),
            raw => Self::Converted(Box::new(ConvertedName {
                normalized: raw.replace('\\', "/"),
                raw: raw.into(),
            })),
        }
    }

    pub(super) fn raw(&self) -> &str {
        match self {
            Self::Plain(name) => name,
            Self::Converted(name) => &name.raw,
        }
    }

    pub(super) fn normalized(&self) -> &str {
        match self {
            Self::Plain(name) => name,
            Self::Converted(name) => &name.normalized,
        }
    }
}

/// Info-ZIP's field overrides the stored name, unless that has been changed since.
fn unicode_path<'a>(header: &CentralHeader<'a>) -> Option<&'a [u8]> {
    let (crc, name) = header.extra_field(UNICODE_PATH)?.strip_prefix(&[1])?.split_first_chunk()?;
    (u32::from_le_bytes(*crc) == crc32fast::hash(header.common.name)).then_some(name)
}

fn from_cp437(stored: &[u8]) -> String {
    let upper: Vec<_> = CP437.chars().collect();
    stored
        .iter()
        .map(|&byte| if byte.is_ascii() { byte.into() } else { upper[usize::from(byte - 128)] })
        .collect()
}
