//! Types of elements. Records and arrays within them are flattened into fields.

use crate::Result;
use crate::cursor::{self, Cursor, width_of};
use crate::error::bail;
use crate::header::{Header, kind};
use crate::reader::Reader;

const MAX_DEPTH: usize = 16;
const LONGEST_NAME: usize = 1024;

/// A format of floating-point numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Float {
    /// 4 bits of exponent and 3 of mantissa.
    E4M3,
    /// 5 bits of exponent and 2 of mantissa.
    E5M2,
    /// IEEE 754 half precision.
    F16,
    /// The upper half of single precision.
    BF16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

/// What the bytes of one field mean. An enumeration is its integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// h5py's enumeration of `FALSE` and `TRUE`.
    Bool,
    /// In two's complement.
    Signed,
    /// Bit fields too.
    Unsigned,
    /// A real number.
    Float(Float),
    /// A real and an imaginary part. So is h5py's record of `r` and `i`.
    Complex(Float),
    /// Text that is padded to the field's size, with spaces if `true` and else with zeros.
    FixedText(bool),
    /// Points to text in a heap.
    Text,
    /// Bytes whose meaning the file does not tell.
    Opaque,
    /// What it is instead, such as `"ragged data"`.
    Other(&'static str),
}

/// A value, or an array of values, that each item of a dataset has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// Its name in a record, with dots between those of nested ones. Empty if the type is no record.
    pub name: String,
    /// What it holds.
    pub element: Element,
    /// Bytes of one element.
    pub size: u64,
    /// Whether its most significant byte comes first.
    pub is_big_endian: bool,
    /// Where its first element lies in the item.
    pub offset: u64,
    /// For an array, the length of each axis and the bytes between its elements.
    pub axes: Vec<(u64, u64)>,
}

/// The type of a dataset's items.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Datatype {
    /// Bytes of one item.
    pub size: u64,
    /// All lie within the item. There is one, unless the type is a record.
    pub fields: Vec<Field>,
}

impl Datatype {
    /// The type in a message, or the named one that it points to.
    pub(crate) async fn read(reader: &Reader<'_>, mut message: Cursor<'_>, is_shared: bool) -> Result<Self> {
        let datatype = if is_shared {
            let named = Header::of_named_type(reader, message.clone()).await?;
            Self::parse(
                &mut named.get(kind::DATATYPE)?.ok_or_else(|| message.malformed("points to no type"))?,
                0,
            )?
        } else {
            Self::parse(&mut message, 0)?
        };
        let cost = |field: &Field| 32 + field.name.len() as u64 + 16 * field.axes.len() as u64;
        reader.budget.charge(datatype.fields.iter().map(cost).sum()).map(|()| datatype)
    }

    fn single(element: Element, size: u64, is_big_endian: bool) -> Self {
        let field = Field { name: String::new(), element, size, is_big_endian, offset: 0, axes: Vec::new() };
        Self { size, fields: vec![field] }
    }

    fn plain(&self) -> Option<&Field> {
        self.fields
            .first()
            .filter(|field| field.name.is_empty() && field.axes.is_empty() && field.size == self.size)
    }

    fn parse(fields: &mut Cursor<'_>, depth: usize) -> Result<Self> {
        let (first, bits, size) = (fields.byte()?, fields.number(3)?, fields.number(4)?);
        let (class, version, is_big_endian) = (first & 15, first >> 4, bits & 1 != 0);
        if depth > MAX_DEPTH || !(1..=5).contains(&version) {
            bail!(Unsupported, "its type is nested too deeply, or has the unknown version {version}");
        }
        if size == 0 {
            return Err(fields.malformed("has a type of no size"));
        }
        let alignment = if version < 3 { 8 } else { 1 };
        let element = match class {
            0 | 4 => match (fields.number(2)?, fields.number(2)?, size) {
                (0, 8, 1) | (0, 16, 2) | (0, 32, 4) | (0, 64, 8) if class == 0 && bits & 8 != 0 => {
                    Element::Signed
                }
                (0, 8, 1) | (0, 16, 2) | (0, 32, 4) | (0, 64, 8) => Element::Unsigned,
                _ => Element::Other("integers of an unusual width"),
            },
            1 => float(fields, bits, size)?,
            2 => fields.skip(2).map(|_| Element::Other("times"))?,
            3 => Element::FixedText(bits & 15 == 2),
            5 => fields.skip(bits & 0xff).map(|_| Element::Opaque)?,
            6 if bits & 0xffff == 0 => Element::Other("records without fields"),
            6 => return Self::record(fields, bits & 0xffff, version, size, depth),
            7 => Element::Other("references"),
            8 => {
                let base = Self::parse(fields, depth + 1)?;
                let names = (0..bits & 0xffff).map(|_| fields.text(alignment)).collect::<Result<Vec<_>>>()?;
                let values = fields.bytes(names.len() as u64 * base.size)?;
                if names != [&b"FALSE"[..], b"TRUE"] || values != [0, 1] {
                    return base.fitting(size, fields);
                }
                Element::Bool
            }
            9 => match (Self::parse(fields, depth + 1)?, bits & 15) {
                (_, 1) => Element::Text,
                _ => Element::Other("ragged data"),
            },
            10 => {
                let rank = fields.number(1)?;
                let lens = fields.skip(if version < 3 { 3 } else { 0 })?.numbers(rank, 4)?;
                fields.skip(if version < 3 { 4 * rank } else { 0 })?;
                return Self::parse(fields, depth + 1)?.repeated(&lens, fields)?.fitting(size, fields);
            }
            11 => match Self::parse(fields, depth + 1)?.plain() {
                Some(&Field { element: Element::Float(part), size: half, is_big_endian, .. })
                    if 2 * half == size && bits & 7 == 1 =>
                {
                    return Ok(Self::single(Element::Complex(part), size, is_big_endian));
                }
                _ => Element::Other("complex numbers of an unusual form"),
            },
            _ => bail!(Unsupported, "its type is of the unknown class {class}"),
        };
        Ok(Self::single(element, size, is_big_endian && matches!(class, 0 | 1 | 4)))
    }

    fn fitting(self, size: u64, place: &Cursor<'_>) -> Result<Self> {
        if self.size == size {
            Ok(self)
        } else {
            Err(place.malformed("has a type whose parts do not fit its size"))
        }
    }

    fn repeated(mut self, lens: &[u64], place: &Cursor<'_>) -> Result<Self> {
        for &len in lens.iter().rev() {
            self.fields.iter_mut().for_each(|field| field.axes.insert(0, (len, self.size)));
            self.size = self.size.saturating_mul(len);
            if len == 0
                || self.size > u32::MAX.into()
                || self.fields.iter().any(|field| field.axes.len() > 32)
            {
                return Err(place.malformed("has an array type that is empty or too large"));
            }
        }
        Ok(self)
    }

    fn record(fields: &mut Cursor<'_>, count: u64, version: u8, size: u64, depth: usize) -> Result<Self> {
        let mut record = Self { size, fields: Vec::new() };
        for _ in 0..count {
            let name = cursor::name(fields.text(if version < 3 { 8 } else { 1 })?);
            let offset = fields.number(if version < 3 { 4 } else { width_of(size) })?;
            let mut lens = Vec::new();
            if version == 1 {
                let rank = fields.byte()?;
                lens = fields.skip(11)?.numbers(4, 4)?;
                lens.truncate(rank.into());
            }
            let member = Self::parse(fields, depth + 1)?.repeated(&lens, fields)?;
            if offset + member.size > size || name.len() > LONGEST_NAME {
                return Err(
                    fields.malformed("has a field that lies outside its record, or has too long a name")
                );
            }
            record.fields.extend(member.fields.into_iter().map(|field| {
                let dot = if field.name.is_empty() { "" } else { "." };
                Field { name: [&name, dot, &field.name].concat(), offset: offset + field.offset, ..field }
            }));
        }
        Ok(record.as_complex().unwrap_or(record))
    }

    fn as_complex(&self) -> Option<Self> {
        let [real @ Field { element: Element::Float(part), offset: 0, .. }, imaginary] = &self.fields[..]
        else {
            return None;
        };
        let is_pair = real.name == "r"
            && real.axes.is_empty()
            && 2 * real.size == self.size
            && *imaginary == Field { name: "i".into(), offset: real.size, ..real.clone() };
        is_pair.then(|| Self::single(Element::Complex(*part), self.size, real.is_big_endian))
    }
}

/// Floats are told apart by where their bits lie.
fn float(fields: &mut Cursor<'_>, bits: u64, size: u64) -> Result<Element> {
    let (offset, precision, places, bias) =
        (fields.number(2)?, fields.number(2)?, fields.bytes(4)?, fields.number(4)?);
    let is_usual =
        offset == 0 && precision == 8 * size && (bits >> 8 & 0xff) + 1 == precision && bits & 0x70 == 0x20;
    Ok(Element::Float(match (size, places, bias) {
        (1, [3, 4, 0, 3], 7) if is_usual => Float::E4M3,
        (1, [2, 5, 0, 2], 15) if is_usual => Float::E5M2,
        (2, [10, 5, 0, 10], 15) if is_usual => Float::F16,
        (2, [7, 8, 0, 7], 127) if is_usual => Float::BF16,
        (4, [23, 8, 0, 23], 127) if is_usual => Float::F32,
        (8, [52, 11, 0, 52], 1023) if is_usual => Float::F64,
        _ => return Ok(Element::Other("floats of an unusual format, such as long double")),
    }))
}
