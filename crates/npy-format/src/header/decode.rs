//! Reads a header from its bytes.

use std::borrow::Cow;

use super::{Header, MAGIC, Order, syntax};
use crate::dtype::descr;
use crate::error::quoted;
use crate::literal::Literal;
use crate::shape;
use crate::{Error, ErrorKind, Result};

/// The bytes before the text in version 1.0. Later versions have two more.
pub(super) const SHORT_PREAMBLE_LEN: usize = 10;
pub(super) const LONG_PREAMBLE_LEN: usize = 12;

/// The magic, the version and the text's length.
pub(super) struct Preamble {
    text_start: usize,
    pub(super) data_offset: usize,
    is_utf8: bool,
}

impl Preamble {
    /// The preamble's own length, as far as `prefix` tells.
    pub(super) fn len(prefix: &[u8]) -> Result<usize> {
        if !MAGIC.starts_with(&prefix[..prefix.len().min(MAGIC.len())]) {
            return Err(Error::new(ErrorKind::NotNpy, "not an npy file: it lacks the magic \\x93NUMPY"));
        }
        match prefix.get(6..8) {
            None | Some([1, 0]) => Ok(SHORT_PREAMBLE_LEN),
            Some([2 | 3, 0]) => Ok(LONG_PREAMBLE_LEN),
            Some(_) => {
                let message = format!("unsupported npy version {}.{}", prefix[6], prefix[7]);
                Err(Error::new(ErrorKind::UnsupportedVersion, message))
            }
        }
    }

    pub(super) fn parse(prefix: &[u8]) -> Result<Self> {
        let text_start = Self::len(prefix)?;
        let field = prefix
            .get(8..text_start)
            .ok_or_else(|| Error::truncated("header", text_start as u64, prefix.len() as u64))?;
        let text_len = field.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
        Ok(Self { text_start, data_offset: text_len.saturating_add(text_start), is_utf8: prefix[6] == 3 })
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let Preamble { text_start, data_offset, is_utf8 } = Preamble::parse(bytes)?;
    let text = (bytes.get(text_start..data_offset))
        .ok_or_else(|| Error::truncated("header", data_offset as u64, bytes.len() as u64))?;
    let text = if is_utf8 || text.is_ascii() {
        Cow::Borrowed(std::str::from_utf8(text).map_err(Error::invalid_header)?)
    } else {
        text.iter().copied().map(char::from).collect()
    };
    let [descr, fortran_order, shape] = dictionary(syntax::parse(&text)?)?;
    let order = match fortran_order {
        Literal::Bool(true) => Order::Fortran,
        Literal::Bool(false) => Order::C,
        _ => return Err(Error::invalid_header("fortran_order is not a bool")),
    };
    let shape = shape::from_literal(&shape)?;
    Header::checked(descr::from_literal(&descr)?, shape, order, data_offset)
}

fn dictionary(root: Literal) -> Result<[Literal; 3]> {
    const KEYS: [&str; 3] = ["descr", "fortran_order", "shape"];
    let Literal::Dict(pairs) = root else {
        return Err(Error::invalid_header("it is not a dict"));
    };
    let mut values = [None, None, None];
    for (key, value) in pairs {
        let slot = KEYS.iter().position(|known| matches!(&key, Literal::Str(key) if key == known));
        let unexpected =
            || Error::invalid_header(format_args!("unexpected key {}", quoted(&key.to_string())));
        values[slot.ok_or_else(unexpected)?] = Some(value);
    }
    let mut take = |slot: usize| {
        values[slot]
            .take()
            .ok_or_else(|| Error::invalid_header(format_args!("the key '{}' is missing", KEYS[slot])))
    };
    Ok([take(0)?, take(1)?, take(2)?])
}
