//! Structured types.

use std::collections::HashSet;

use super::{DType, Kind};
use crate::error::quoted;
use crate::literal::Literal;
use crate::shape;
use crate::{Error, ErrorKind, Result};

/// Bounds every recursion over a type, and keeps its `descr` within the header's nesting limit.
const MAX_DEPTH: usize = 24;

/// A structured type: named fields at fixed offsets.
///
/// ```
/// use npy_format::{Field, Record, TypeStr};
///
/// let record = Record::new([
///     Field::new("id", "<u2".parse::<TypeStr>()?, &[]),
///     Field::new("", "|V2".parse::<TypeStr>()?, &[]),
///     Field::new("position", "<f4".parse::<TypeStr>()?, &[3]),
/// ])?;
/// assert_eq!((record.fields()[1].offset(), record.size()), (4, 16));
/// # Ok::<(), npy_format::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    fields: Vec<Field>,
    size: usize,
    depth: usize,
}

impl Record {
    /// Lays `fields` end to end. As in a header, an unnamed field of a `V` type is padding.
    ///
    /// # Errors
    ///
    /// If a name repeats, the size overflows, or records nest more than 24 deep.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Result<Self> {
        let mut record = Self { fields: Vec::new(), size: 0, depth: 1 };
        for mut field in fields {
            field.offset = record.size;
            field.size = shape::capped(shape::byte_len(&field.shape, field.dtype.item_size())?);
            record.size = (record.size.checked_add(field.size).filter(|&size| size < usize::MAX))
                .ok_or_else(|| Error::new(ErrorKind::Overflow, "the size of a record overflows"))?;
            if let DType::Record(inner) = &field.dtype {
                record.depth = record.depth.max(inner.depth + 1);
            }
            if !field.is_padding() {
                record.fields.push(field);
            }
        }
        if record.depth > MAX_DEPTH {
            return Err(Error::invalid_header(format_args!("records nest more than {MAX_DEPTH} deep")));
        }
        let mut names = HashSet::with_capacity(record.fields.len());
        match record.fields.iter().find(|field| !names.insert(field.name())) {
            Some(field) => {
                Err(Error::invalid_header(format_args!("duplicate field {}", quoted(field.name()))))
            }
            None => Ok(record),
        }
    }

    /// The fields in order of their offsets, without padding.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The bytes that one record takes, with padding.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// One field of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    name: String,
    /// Kept only to be written back.
    pub(crate) title: Option<Box<Literal>>,
    dtype: DType,
    shape: Vec<usize>,
    offset: usize,
    size: usize,
}

impl Field {
    /// A field for [`Record::new`], which gives it its offset. A single value has the shape `&[]`.
    pub fn new(name: impl Into<String>, dtype: impl Into<DType>, shape: &[usize]) -> Self {
        Self {
            name: name.into(),
            title: None,
            dtype: dtype.into(),
            shape: shape.to_vec(),
            offset: 0,
            size: 0,
        }
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the field starts within its record, in bytes.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The type of the field's values.
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The shape of the field within one record. It is row-major even in a Fortran-order array.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn end(&self) -> usize {
        self.offset + self.size
    }

    fn is_padding(&self) -> bool {
        let is_void = matches!(&self.dtype, DType::Scalar(scalar) if scalar.kind() == Kind::Void);
        is_void && self.name.is_empty() && self.title.is_none()
    }
}
