//! Decodes the arguments that are text: numbers and escaped strings of protocol 0, and UTF-8.

use std::borrow::Cow;
use std::str::FromStr;

use crate::ErrorKind;

/// Decimal conversion is quadratic. Python itself stops at 4,300 digits.
const MAX_DIGITS: usize = 10_000;

pub(crate) fn number<T: FromStr>(line: &[u8]) -> Result<T, ErrorKind> {
    if line.len() > MAX_DIGITS {
        return Err(ErrorKind::Invalid("a decimal number is longer than the limit of 10,000 digits"));
    }
    let parsed = std::str::from_utf8(line.trim_ascii()).ok().and_then(|text| text.parse().ok());
    parsed.ok_or(ErrorKind::Invalid("the argument is not a number"))
}

/// UTF-8 in which Python also allows surrogates.
pub(crate) fn utf8(mut bytes: &[u8]) -> Result<Cow<'_, str>, ErrorKind> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return Ok(text.into());
    }
    let mut text = String::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = match &bytes[chunk.valid().len()..] {
            [] => break,
            [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, rest @ ..] => {
                push_code_point(&mut text, 0xd000 | u32::from(high & 0x3f) << 6 | u32::from(low & 0x3f));
                rest
            }
            _ => return Err(ErrorKind::Invalid("a string is not valid UTF-8")),
        };
    }
    Ok(text.into())
}

/// A Rust string cannot hold a surrogate. Spelling it out keeps different strings different.
fn push_code_point(text: &mut String, code: u32) {
    match char::from_u32(code) {
        Some(character) => text.push(character),
        None => text.push_str(&format!("\\u{code:04x}")),
    }
}

fn digits(text: &[u8], count: usize, radix: u32) -> Option<u32> {
    text.get(..count)?
        .iter()
        .try_fold(0, |value, &digit| Some(value * radix + char::from(digit).to_digit(radix)?))
}

/// The argument of `UNICODE`: Latin-1, in which only `\uXXXX` and `\UXXXXXXXX` are escapes.
pub(crate) fn raw_unicode(mut line: &[u8]) -> Result<Cow<'_, str>, ErrorKind> {
    if line.is_ascii() && !line.contains(&b'\\') {
        return utf8(line);
    }
    let mut text = String::with_capacity(line.len());
    loop {
        line = match line {
            [] => return Ok(text.into()),
            [b'\\', letter @ (b'u' | b'U'), rest @ ..] => {
                let count = if *letter == b'u' { 4 } else { 8 };
                let code = digits(rest, count, 16).filter(|&code| code <= u32::from(char::MAX));
                push_code_point(&mut text, code.ok_or(ErrorKind::Invalid("a string has a bad \\u escape"))?);
                &rest[count..]
            }
            [b'\\', b'\\', rest @ ..] => {
                text.push_str("\\\\");
                rest
            }
            [byte, rest @ ..] => {
                text.push(char::from(*byte));
                rest
            }
        };
    }
}

/// The argument of `STRING`: a quoted Python 2 literal.
pub(crate) fn quoted(line: &[u8]) -> Result<Cow<'_, [u8]>, ErrorKind> {
    let ([b'\'', body @ .., b'\''] | [b'"', body @ .., b'"']) = line else {
        return Err(ErrorKind::Invalid("a string is not in quotes"));
    };
    if !body.contains(&b'\\') {
        return Ok(body.into());
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(body.len()), body);
    while let Some((&first, after)) = rest.split_first() {
        let (byte, used) = if first == b'\\' { escape(after)? } else { (first, 0) };
        bytes.push(byte);
        rest = &after[used..];
    }
    Ok(bytes.into())
}

/// The byte that an escape stands for, and its length after the backslash.
fn escape(text: &[u8]) -> Result<(u8, usize), ErrorKind> {
    let bad = || ErrorKind::Invalid("a string has a bad escape");
    Ok(match *text.first().ok_or_else(bad)? {
        literal @ (b'\\' | b'\'' | b'"') => (literal, 1),
        b'a' => (0x07, 1),
        b'b' => (0x08, 1),
        b'f' => (0x0c, 1),
        b'n' => (b'\n', 1),
        b'r' => (b'\r', 1),
        b't' => (b'\t', 1),
        b'v' => (0x0b, 1),
        b'x' => (digits(&text[1..], 2, 16).ok_or_else(bad)? as u8, 3),
        // Up to three octal digits. Before anything else, the backslash stands for itself.
        _ => {
            (1..=3).rev().find_map(|count| Some((digits(text, count, 8)? as u8, count))).unwrap_or((b'\\', 0))
        }
    })
}
