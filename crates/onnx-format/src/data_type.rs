use std::fmt;

use protoview::Wire::{self, Fixed32, Fixed64, Varint};

/// The type of a tensor's elements, by its number in `TensorProto.DataType`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataType(pub i32);

/// From number 1 on: the name, the bits, and the field and form of the values unless they are raw.
const TYPES: [(&str, u8, u32, Wire); 28] = [
    ("float32", 32, 4, Fixed32),
    ("uint8", 8, 5, Varint(1)),
    ("int8", 8, 5, Varint(1)),
    ("uint16", 16, 5, Varint(2)),
    ("int16", 16, 5, Varint(2)),
    ("int32", 32, 5, Varint(4)),
    ("int64", 64, 7, Varint(8)),
    ("string", 0, 6, Varint(1)),
    ("bool", 8, 5, Varint(1)),
    ("float16", 16, 5, Varint(2)),
    ("float64", 64, 10, Fixed64),
    ("uint32", 32, 11, Varint(4)),
    ("uint64", 64, 11, Varint(8)),
    ("complex64", 64, 4, Fixed32),
    ("complex128", 128, 10, Fixed64),
    ("bfloat16", 16, 5, Varint(2)),
    ("float8_e4m3fn", 8, 5, Varint(1)),
    ("float8_e4m3fnuz", 8, 5, Varint(1)),
    ("float8_e5m2", 8, 5, Varint(1)),
    ("float8_e5m2fnuz", 8, 5, Varint(1)),
    ("uint4", 4, 5, Varint(1)),
    ("int4", 4, 5, Varint(1)),
    ("float4_e2m1fn", 4, 5, Varint(1)),
    ("float8_e8m0fnu", 8, 5, Varint(1)),
    ("uint2", 2, 5, Varint(1)),
    ("int2", 2, 5, Varint(1)),
    ("float6_e2m3fn", 0, 5, Varint(1)),
    ("float6_e3m2fn", 0, 5, Varint(1)),
];

impl DataType {
    pub(crate) const FLOAT32: Self = Self(1);
    pub(crate) const UINT8: Self = Self(2);
    pub(crate) const INT32: Self = Self(6);
    pub(crate) const INT64: Self = Self(7);
    pub(crate) const STRING: Self = Self(8);
    pub(crate) const BOOL: Self = Self(9);

    fn row(self) -> Option<&'static (&'static str, u8, u32, Wire)> {
        TYPES.get(usize::try_from(self.0).ok()?.checked_sub(1)?)
    }

    /// What NumPy and `ml_dtypes` call it. `None` for a number that is not known.
    pub fn name(self) -> Option<&'static str> {
        self.row().map(|row| row.0)
    }

    /// The bits of an element. `None` for strings, 6-bit floats and unknown types, whose data is not located.
    pub fn bits(self) -> Option<u8> {
        self.row().map(|row| row.1).filter(|&bits| bits > 0)
    }

    pub(crate) fn typed_field(self) -> Option<(u32, Wire)> {
        self.row().map(|row| (row.2, row.3))
    }

    /// Whether it takes a byte or less, as only codes and flags do.
    pub(crate) fn is_narrow(self) -> bool {
        self != Self::BOOL && self.bits().is_some_and(|bits| bits <= 8)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "number {}", self.0),
        }
    }
}
