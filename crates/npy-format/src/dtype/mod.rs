//! The type of an array's elements.

pub(crate) mod descr;
mod record;
mod type_str;

use std::fmt;

pub use record::{Field, Record};
pub use type_str::{Kind, TypeStr};

/// The type of an array's elements. It prints as the header's `descr`, without quotes if scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// A number, date, string, opaque value or Python object.
    Scalar(TypeStr),
    /// Named fields: a structured type.
    Record(Record),
}

impl DType {
    /// The bytes that one element takes, with any padding.
    pub fn item_size(&self) -> usize {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Record(record) => record.size(),
        }
    }

    /// Whether any part is a Python object, so that the array's data is a pickle.
    pub fn has_objects(&self) -> bool {
        match self {
            Self::Scalar(scalar) => scalar.kind() == Kind::Object,
            Self::Record(record) => record.fields().iter().any(|field| field.dtype().has_objects()),
        }
    }
}

impl From<TypeStr> for DType {
    fn from(scalar: TypeStr) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<Record> for DType {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Record(_) => descr::to_literal(self).fmt(f),
        }
    }
}
