//! JSON that is streamed, loses nothing, and is as harmless to a terminal as the text is.

use std::io::{self, Write};

use anyhow::Result;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::ser::Formatter;
use serde_json::value::RawValue;
use tensor_loader::{Number, Tensor, Value};

use super::text::is_hazard;

/// Writes `value` to stdout as one line.
pub(crate) fn print(value: &impl Serialize) -> Result<()> {
    super::data(|out| {
        write(out, value)?;
        Ok(writeln!(out)?)
    })
}

pub(crate) fn write(out: &mut (impl Write + ?Sized), value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, EscapeHazards))?)
}

/// JSON itself asks only for the controls below U+0020 to be escaped.
struct EscapeHazards;

impl Formatter for EscapeHazards {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        let mut written = 0;
        for (start, hazard) in fragment.char_indices().filter(|&(_, character)| is_hazard(character)) {
            write!(out, "{}\\u{:04x}", &fragment[written..start], u32::from(hazard))?;
            written = start + hazard.len_utf8();
        }
        out.write_all(&fragment.as_bytes()[written..])
    }
}

/// An array whose items are made as they are written.
pub(crate) struct Array<I>(pub(crate) I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Array<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// An object whose entries are made as they are written.
pub(crate) struct Object<I>(pub(crate) I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Object<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

/// A number, or `"nan"`, `"inf"` or `"-inf"`.
pub(crate) struct Float(pub(crate) f64);

impl Serialize for Float {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            value if value.is_nan() => serializer.serialize_str("nan"),
            value => serializer.serialize_f64(value),
        }
    }
}

/// An element of a tensor. A complex one is an array of two.
pub(crate) struct Element(pub(crate) Number);

impl Serialize for Element {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Number::Bool(value) => serializer.serialize_bool(value),
            Number::Integer(value) => serializer.serialize_i128(value),
            Number::Real(value) => Float(value).serialize(serializer),
            Number::Complex(parts) => parts.map(Float).serialize(serializer),
        }
    }
}

/// `{"hex": "00ff"}`, which no other value can be mistaken for.
pub(crate) struct Bytes<'b>(pub(crate) &'b [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Hex<'b>(&'b [u8]);

        impl std::fmt::Display for Hex<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.chunks(4096).try_for_each(|chunk| f.write_str(&hex::encode(chunk)))
            }
        }

        serializer.collect_map([("hex", format_args!("{}", Hex(self.0)))])
    }
}

pub(crate) struct Metadata<'v>(pub(crate) &'v Value);

impl Serialize for Metadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::None => serializer.serialize_none(),
            Value::Bool(value) => serializer.serialize_bool(*value),
            Value::Int(value) => serializer.serialize_i64(*value),
            Value::BigInt(digits) if !digits.contains('x') => {
                serde_json::from_str::<&RawValue>(digits).map_err(S::Error::custom)?.serialize(serializer)
            }
            Value::Float(value) => Float(*value).serialize(serializer),
            Value::BigInt(text) | Value::Str(text) => serializer.serialize_str(text),
            Value::Bytes(bytes) => Bytes(bytes).serialize(serializer),
            Value::List(items) => serializer.collect_seq(items.iter().map(Metadata)),
            other => serializer.collect_str(other),
        }
    }
}

/// What every command says about a tensor.
#[derive(serde::Serialize)]
pub(crate) struct Description<'t> {
    dtype: &'static str,
    shape: &'t [usize],
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_type: Option<&'t str>,
}

impl<'t> Description<'t> {
    pub(crate) fn of(tensor: &'t Tensor) -> Self {
        let kind = super::text::special_kind(tensor).unwrap_or("dense");
        Self { dtype: tensor.dtype().name(), shape: tensor.shape(), kind, time_type: tensor.time_type() }
    }
}
