//! One element of any type, exactly.

use anyhow::Result;
use serde::{Serialize, Serializer};
use tensor_loader::{DType, Element};

use super::Block;
use crate::output::json::Float;

/// Those of one tensor are of one variant, and so compare by value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Number {
    Bool(bool),
    /// Also the bits of an opaque element.
    Integer(i128),
    Real(f64),
    Complex([f64; 2]),
}

/// Whether elements of this type are bit patterns rather than single numbers.
pub(crate) fn is_opaque(dtype: DType) -> bool {
    !(dtype == DType::Bool || dtype.is_integer() || dtype.is_float() || dtype.is_complex())
}

impl Block<'_> {
    pub(crate) fn numbers(self) -> Result<Vec<Number>> {
        match self.dtype {
            DType::Bool => Ok(self.bytes.iter().map(|&byte| Number::Bool(byte != 0)).collect()),
            DType::UInt64 => self.numbers_from(|value: u64| Number::Integer(value.into())),
            dtype if dtype.is_float() => self.numbers_from(Number::Real),
            dtype if dtype.is_complex() => self.numbers_from(Number::Complex),
            _ => self.numbers_from(|value: i64| Number::Integer(value.into())),
        }
    }

    /// The absolute values.
    pub(crate) fn magnitudes(self) -> Result<Vec<f64>> {
        if self.dtype.is_complex() {
            return Ok(self.widen()?.into_iter().map(Number::magnitude).collect());
        }
        Ok(self.widen()?.into_iter().map(f64::abs).collect())
    }

    fn numbers_from<T: Element>(self, number: impl Fn(T) -> Number) -> Result<Vec<Number>> {
        Ok(self.widen()?.into_iter().map(number).collect())
    }
}

impl Number {
    /// The real and the imaginary part. A large integer is rounded.
    pub(crate) fn parts(self) -> [f64; 2] {
        match self {
            Self::Bool(value) => [value.into(), 0.0],
            Self::Integer(value) => [value as f64, 0.0],
            Self::Real(value) => [value, 0.0],
            Self::Complex(parts) => parts,
        }
    }

    /// The absolute value of a complex number.
    pub(crate) fn magnitude([real, imaginary]: [f64; 2]) -> f64 {
        // `hypot` is many times slower, and needed only where the squares leave the normal range.
        let squared = real * real + imaginary * imaginary;
        if squared.is_normal() || [real, imaginary] == [0.0; 2] {
            squared.sqrt()
        } else {
            real.hypot(imaginary)
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Integer(value) => serializer.serialize_i128(value),
            Self::Real(value) => Float(value).serialize(serializer),
            Self::Complex(parts) => parts.map(Float).serialize(serializer),
        }
    }
}
