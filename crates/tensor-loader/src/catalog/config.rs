//! Settings in JSON files beside the weights, such as `config.json`.

use std::borrow::Cow;

use serde_json::Value;

use crate::container::SideFile;
use crate::source::Region;
use crate::{Error, ErrorKind, Limit, Result};

/// A JSON file as Python's `json` module writes it.
///
/// One that is damaged is still a `Config`, because it must not stop a listing: [`get`](Self::get) finds
/// nothing in it, and [`require`](Self::require) gives the cause to whoever cannot do without it.
pub(crate) struct Config(Result<Value>);

impl Config {
    /// Fails only if the bytes cannot be had. `name` is what an error calls the file.
    pub(crate) fn read(name: &str, file: &SideFile) -> Result<Self> {
        let storage = file.storage()?;
        let parsed = file
            .context()
            .check(Limit::HeaderBytes, storage.len())
            .and_then(|()| parse_json(&storage.load()?));
        match parsed {
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            parsed => Ok(Self(parsed.map_err(|error| error.at(format_args!("{name:?}"))))),
        }
    }

    /// The setting under `key`, which is null if it is absent or the file is damaged.
    pub(crate) fn get(&self, key: &str) -> &Value {
        self.0.as_ref().map_or(&Value::Null, |settings| &settings[key])
    }

    /// All settings, or why they cannot be read.
    pub(crate) fn require(&self) -> Result<&Value> {
        self.0.as_ref().map_err(Error::clone)
    }
}

/// Parses a file that describes weights, such as an index, and pays for it.
pub(crate) fn read_json(file: &Region) -> Result<Value> {
    file.context().charge_header(file.len())?;
    parse_json(&file.load()?).map_err(|error| error.in_file(file.path()))
}

/// Parses JSON with Python's additions. `NaN`, `Infinity` and `-Infinity` become strings of that spelling,
/// so that a reader who needs a number there fails, and no other does.
pub(crate) fn parse_json(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(&to_strict_json(without_bom(bytes)))
        .map_err(|cause| Error::malformed(cause).at("invalid JSON"))
}

/// Editors on Windows put a byte order mark in front of UTF-8.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Quotes the numbers that JSON lacks, and replaces each half of a surrogate pair that stands alone, which
/// Python writes for text that is no Unicode.
fn to_strict_json(text: &[u8]) -> Cow<'_, [u8]> {
    const NUMBERS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let (mut strict, mut copied) = (Vec::new(), 0);
    let (mut at, mut is_in_string) = (0, false);
    while at < text.len() {
        let rest = &text[at..];
        let (len, replacement) = match (rest[0], is_in_string) {
            (b'"', _) => {
                is_in_string = !is_in_string;
                (1, None)
            }
            (b'\\', true) => match (escaped_unit(rest), rest.get(6..).and_then(escaped_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
                (Some(0xd800..0xe000), _) => (6, Some(br"\ufffd".to_vec())),
                _ => (2, None),
            },
            (b'N' | b'I' | b'-', false) => match NUMBERS.iter().find(|number| rest.starts_with(number)) {
                Some(number) => (number.len(), Some([b"\"", *number, b"\""].concat())),
                None => (1, None),
            },
            _ => (1, None),
        };
        if let Some(replacement) = replacement {
            strict.extend_from_slice(&text[copied..at]);
            strict.extend(replacement);
            copied = at + len;
        }
        at += len;
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned([&strict, &text[copied..]].concat()) }
}

/// The UTF-16 unit of the escape `\uXXXX` that `text` starts with.
fn escaped_unit(text: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(text.strip_prefix(br"\u")?.get(..4)?).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse_json;

    #[test]
    fn reads_what_python_adds_to_json() {
        let text = br#"{"a": [NaN, Infinity, -Infinity, -1], "NaN \" NaN\\": "\udc80 \ud83d\ude00"}"#;
        let expected =
            json!({"a": ["NaN", "Infinity", "-Infinity", -1], "NaN \" NaN\\": "\u{fffd} \u{1f600}"});
        assert_eq!(parse_json(text).unwrap(), expected);
    }

    #[test]
    fn refuses_what_python_refuses() {
        for text in [&b"{\"a\": nan}"[..], b"{\"a\": 1,}", b"{\"a\": \"\\", b""] {
            assert!(parse_json(text).unwrap_err().to_string().starts_with("invalid JSON"));
        }
    }
}
