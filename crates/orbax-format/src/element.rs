//! The types of an array's elements.

use half::{bf16, f16};

use crate::Scalar;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Family {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

/// A type of NumPy or of `ml_dtypes`. One of fewer than 8 bits lies in the low bits of a byte of its own.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ElementType {
    name: &'static str,
    bits: u8,
    pub(crate) family: Family,
}

const TYPES: &[(Family, &[(&str, u8)])] = &[
    (Family::Bool, &[("bool", 8)]),
    (Family::Signed, &[("int8", 8), ("int16", 16), ("int32", 32), ("int64", 64), ("int4", 4), ("int2", 2)]),
    (
        Family::Unsigned,
        &[("uint8", 8), ("uint16", 16), ("uint32", 32), ("uint64", 64), ("uint4", 4), ("uint2", 2)],
    ),
    (Family::Complex, &[("complex64", 64), ("complex128", 128)]),
    (
        Family::Float,
        &[
            ("float16", 16),
            ("float32", 32),
            ("float64", 64),
            ("bfloat16", 16),
            ("float8_e3m4", 8),
            ("float8_e4m3", 8),
            ("float8_e4m3b11fnuz", 8),
            ("float8_e4m3fn", 8),
            ("float8_e4m3fnuz", 8),
            ("float8_e5m2", 8),
            ("float8_e5m2fnuz", 8),
            ("float8_e8m0fnu", 8),
            ("float6_e2m3fn", 6),
            ("float6_e3m2fn", 6),
            ("float4_e2m1fn", 4),
        ],
    ),
];

impl ElementType {
    /// The type that NumPy calls so, such as `bfloat16`.
    pub fn named(name: &str) -> Option<Self> {
        TYPES.iter().find_map(|&(family, types)| {
            types.iter().find(|(known, _)| *known == name).map(|&(name, bits)| Self { name, bits, family })
        })
    }

    /// NumPy's name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The bits that a value has.
    pub fn bits(self) -> usize {
        self.bits.into()
    }

    /// The bytes that an element takes.
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The bytes that an array of this shape takes, unless that overflows.
    pub fn bytes_of(self, shape: &[u64]) -> Option<u64> {
        let bytes = shape.iter().try_fold(self.size() as u64, |bytes, &len| bytes.checked_mul(len.max(1)))?;
        Some(if shape.contains(&0) { 0 } else { bytes })
    }

    /// The type of 8 bits that [`widen`](Self::widen) turns a narrower integer into.
    pub fn widened(self) -> Option<Self> {
        match self.family {
            Family::Signed if self.bits < 8 => Self::named("int8"),
            Family::Unsigned if self.bits < 8 => Self::named("uint8"),
            _ => None,
        }
    }

    /// Extends each narrow integer to its whole byte, whose upper bits mean nothing in a file.
    pub fn widen(self, elements: &mut [u8]) {
        let spare = 8 - self.bits.min(8);
        match self.family {
            _ if spare == 0 => {}
            Family::Signed => {
                elements.iter_mut().for_each(|byte| *byte = ((*byte << spare) as i8 >> spare) as u8)
            }
            _ => elements.iter_mut().for_each(|byte| *byte &= u8::MAX >> spare),
        }
    }

    /// The value of one little-endian element. `None` for a float of 8 bits or fewer, or a wrong number of bytes.
    pub fn scalar(self, element: &[u8]) -> Option<Scalar> {
        let mut wide = [0; 16];
        wide[..self.size()].copy_from_slice(Some(element).filter(|element| element.len() == self.size())?);
        let (raw, spare) = (u128::from_le_bytes(wide), 128 - self.bits());
        let single = |bits: u128| f64::from(f32::from_bits(bits as u32));
        Some(match (self.family, self.name) {
            (Family::Bool, _) => Scalar::Bool(raw != 0),
            (Family::Signed, _) => Scalar::Int((raw << spare) as i128 >> spare),
            (Family::Unsigned, _) => Scalar::Int((raw << spare >> spare) as i128),
            (_, "float16") => Scalar::Float(f16::from_bits(raw as u16).into()),
            (_, "bfloat16") => Scalar::Float(bf16::from_bits(raw as u16).into()),
            (_, "float32") => Scalar::Float(single(raw)),
            (_, "float64") => Scalar::Float(f64::from_bits(raw as u64)),
            (_, "complex64") => Scalar::Complex(single(raw), single(raw >> 32)),
            (_, "complex128") => {
                Scalar::Complex(f64::from_bits(raw as u64), f64::from_bits((raw >> 64) as u64))
            }
            _ => return None,
        })
    }
}
