//! JSON as Python writes it.

use serde_json::Value;

use crate::{Error, Result};

/// Python writes a metric that has diverged as `NaN` or `Infinity`, which JSON lacks. No such value is needed.
fn with_finite_numbers(text: &[u8]) -> Vec<u8> {
    let (mut text, mut at, mut is_in_string) = (text.to_vec(), 0, false);
    while let Some(rest @ [_, ..]) = text.get_mut(at..) {
        match rest[0] {
            b'"' => is_in_string = !is_in_string,
            b'\\' => at += 1,
            _ if is_in_string => {}
            _ if rest.starts_with(b"NaN") => rest[..3].copy_from_slice(b"0.0"),
            _ if rest.starts_with(b"Infinity") => rest[..8].copy_from_slice(b"0.000000"),
            _ => {}
        }
        at += 1;
    }
    text
}

pub(crate) fn parse(text: &[u8]) -> Result<Value> {
    serde_json::from_slice(text).map_err(|cause| Error::malformed(format_args!("damaged JSON: {cause}")))
}

/// For a file that holds values of the user's own.
pub(crate) fn parse_leniently(text: &[u8]) -> Result<Value> {
    parse(text).or_else(|_| parse(&with_finite_numbers(text)))
}
