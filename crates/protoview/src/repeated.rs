//! Repeated numbers that stay in the file until they are wanted.

use std::ops::Range;

use crate::{Error, ErrorKind, Field, Result, Value};

const LONGEST_VARINT: u64 = 10;

/// How the numbers of a field are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    /// As varints, of which the lowest so many bytes count: 1 to 8.
    Varint(u8),
    /// In four bytes each.
    Fixed32,
    /// In eight bytes each.
    Fixed64,
}

impl Wire {
    /// The bytes of a decoded number.
    pub fn width(self) -> u64 {
        match self {
            Self::Varint(width) => width.clamp(1, 8).into(),
            Self::Fixed32 => 4,
            Self::Fixed64 => 8,
        }
    }

    pub(crate) fn fits(self, value: &Value) -> bool {
        matches!(
            (self, value),
            (_, Value::Bytes(_))
                | (Self::Varint(_), Value::Varint(_))
                | (Self::Fixed32, Value::Fixed32(_))
                | (Self::Fixed64, Value::Fixed64(_))
        )
    }
}

/// Where the items of one repeated field lie. They may be packed, one to a field, or both in several runs.
#[derive(Clone, Debug, Default)]
pub struct Repeated {
    first: Option<Field>,
    end: u64,
    payload_len: u64,
}

impl Repeated {
    /// Notes one more appearance of the field.
    pub fn add(&mut self, field: &Field) -> Result<()> {
        if self.first.get_or_insert_with(|| field.clone()).message_end != field.message_end {
            let start = field.whole.start;
            let what = format!("the list at offset {start} continues that of an earlier message");
            return Err(Error::new(ErrorKind::Unsupported, what));
        }
        self.end = field.whole.end;
        self.payload_len += field.whole.end - field.payload_start;
        Ok(())
    }

    /// From its first field to its last. Other fields may lie between them.
    pub fn span(&self) -> Range<u64> {
        self.first.as_ref().map_or(0, |first| first.whole.start)..self.end
    }

    /// The bytes of its items, without tags and lengths.
    pub fn payload_len(&self) -> u64 {
        self.payload_len
    }

    /// Its numbers as `len` bytes. Their count is checked now as far as their size tells, and else on decoding.
    pub fn exactly(&self, wire: Wire, len: u64) -> Result<Encoded> {
        self.encoded(wire, len, 0)
    }

    /// As [`exactly`](Self::exactly), but there may be too few. Then the last `element` bytes repeat, or zeros.
    pub fn padded(&self, wire: Wire, len: u64, element: usize) -> Result<Encoded> {
        self.encoded(wire, len, element)
    }

    fn encoded(&self, wire: Wire, len: u64, repeat: usize) -> Result<Encoded> {
        let (count, payload_len) = (len / wire.width(), self.payload_len);
        let is_varint = matches!(wire, Wire::Varint(_));
        let (least, most) =
            if is_varint { (count, count.saturating_mul(LONGEST_VARINT)) } else { (len, len) };
        if payload_len > most || (payload_len < least && repeat == 0) {
            return Err(Error::malformed(format_args!(
                "its shape needs {count} values, which cannot take {payload_len} bytes"
            )));
        }
        let plain = match &self.first {
            None => (len == 0).then_some(0..0),
            Some(first) if !wire.fits(&first.value) => return Err(first.is_no("number of its type")),
            Some(first) => (!is_varint && payload_len == len && first.whole.end == self.end)
                .then_some(first.payload_start..self.end),
        };
        let number = self.first.as_ref().map_or(0, |first| first.number);
        Ok(Encoded { range: self.span(), plain, number, wire, len, repeat })
    }
}

/// Numbers in a file, which decode to little-endian bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    pub(crate) range: Range<u64>,
    plain: Option<Range<u64>>,
    pub(crate) number: u32,
    pub(crate) wire: Wire,
    pub(crate) len: u64,
    pub(crate) repeat: usize,
}

impl Encoded {
    /// The part of the file that [`decoder`](Self::decoder) must be given.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Where the decoded bytes lie, if they need no decoding.
    pub fn plain(&self) -> Option<Range<u64>> {
        self.plain.clone()
    }

    /// How many bytes the decoder gives. After [`Repeated::padded`] that is only a claim of the file.
    pub fn decoded_len(&self) -> u64 {
        self.len
    }
}
