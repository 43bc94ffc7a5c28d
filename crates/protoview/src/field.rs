use std::ops::Range;

use micropb::{DecodeError, PbDecoder, PbRead};

use crate::{Error, Result};

/// A tag and a value or a length, each of ten bytes.
pub(crate) const LONGEST_HEADER: u64 = 20;

/// One field of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its number in the schema.
    pub number: u32,
    /// Its value.
    pub value: Value,
    /// Where it lies, with its tag.
    pub(crate) whole: Range<u64>,
    pub(crate) payload_start: u64,
    /// Tells apart the pieces of a message that is given more than once.
    pub(crate) message_end: u64,
}

/// A value as the wire has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// An integer, a bool or an enum.
    Varint(u64),
    /// The bits of a `float` or a `fixed32`.
    Fixed32(u32),
    /// The bits of a `double` or a `fixed64`.
    Fixed64(u64),
    /// Where a string, a message or packed numbers lie.
    Bytes(Range<u64>),
}

impl Field {
    /// Reads the header of the field at `start`. Its bytes, if it has any, are not yet known to exist.
    pub(crate) fn decode<R: PbRead>(
        decoder: &mut PbDecoder<R>,
        start: u64,
    ) -> std::result::Result<Self, DecodeError<R::Error>> {
        let before = decoder.bytes_read();
        let position = |decoder: &PbDecoder<R>| start + decoder.bytes_read().wrapping_sub(before) as u64;
        let tag = decoder.decode_tag()?;
        let mut payload_start = position(decoder);
        let value = match tag.wire_type() {
            _ if tag.field_num() == 0 => return Err(DecodeError::ZeroField),
            micropb::WIRE_TYPE_VARINT => Value::Varint(decoder.decode_varint64()?),
            micropb::WIRE_TYPE_I32 => Value::Fixed32(decoder.decode_fixed32()?),
            micropb::WIRE_TYPE_I64 => Value::Fixed64(decoder.decode_fixed64()?),
            micropb::WIRE_TYPE_LEN => {
                let len = decoder.decode_varint64()?;
                payload_start = position(decoder);
                Value::Bytes(payload_start..payload_start.saturating_add(len))
            }
            _ => return Err(DecodeError::UnknownWireType),
        };
        let end = if let Value::Bytes(range) = &value { range.end } else { position(decoder) };
        Ok(Self { number: tag.field_num(), value, whole: start..end, payload_start, message_end: 0 })
    }

    /// The value of an `int32`, an `int64`, a bool or an enum.
    pub fn int(&self) -> Result<i64> {
        if let Value::Varint(value) = self.value { Ok(value as i64) } else { Err(self.is_no("integer")) }
    }

    /// The value of a `float`.
    pub fn float(&self) -> Result<f32> {
        self.fixed32().map(f32::from_bits)
    }

    /// The value of a `fixed32`.
    pub fn fixed32(&self) -> Result<u32> {
        if let Value::Fixed32(bits) = self.value { Ok(bits) } else { Err(self.is_no("number of four bytes")) }
    }

    /// Where the contents of a string or a message lie.
    pub fn range(&self) -> Result<Range<u64>> {
        if let Value::Bytes(range) = &self.value {
            Ok(range.clone())
        } else {
            Err(self.is_no("string or message"))
        }
    }

    pub(crate) fn is_no(&self, what: &str) -> Error {
        Error::malformed(format_args!("field {} at offset {} is no {what}", self.number, self.whole.start))
    }
}

/// The fields with which `head` starts, for telling a format by its first bytes. Each comes with as much of its
/// contents as `head` has. The last item is `None` if what follows cannot be a field.
pub fn leading_fields(head: &[u8]) -> impl Iterator<Item = Option<(Field, &[u8])>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = std::mem::replace(&mut next, head.len());
        match Field::decode(&mut PbDecoder::new(&head[start..]), start as u64) {
            Ok(field) => {
                next = field.whole.end.min(head.len() as u64) as usize;
                let contents = &head[field.payload_start as usize..next];
                Some(Some((field, contents)))
            }
            Err(DecodeError::UnexpectedEof) => None,
            Err(_) => Some(None),
        }
    })
}

/// Takes a varint from the front of `bytes`, if one is there.
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    PbDecoder::new(bytes).decode_varint64().ok()
}

/// Says what is wrong with the bytes at `offset`.
pub(crate) fn complaint<E>(cause: &DecodeError<E>, offset: u64) -> Error {
    Error::malformed(match cause {
        DecodeError::UnexpectedEof => format!("truncated: the field at offset {offset} ends early"),
        DecodeError::VarIntLimit => format!("a number in the field at offset {offset} is too long"),
        _ => format!("the bytes at offset {offset} are no protobuf field"),
    })
}
