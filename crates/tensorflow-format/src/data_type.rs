use std::fmt;

use protoview::Wire::{self, Fixed32, Fixed64, Varint};

/// The type of a tensor in a checkpoint or a graph, by its number in `types.proto`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataType(pub i32);

/// The number, the name, the bytes, and the field and form of the values in a `TensorProto` unless they are raw.
type Row = (i32, &'static str, u8, u32, Wire);

const TYPES: &[Row] = &[
    (1, "float32", 4, 5, Fixed32),
    (2, "float64", 8, 6, Fixed64),
    (3, "int32", 4, 7, Varint(4)),
    (4, "uint8", 1, 7, Varint(1)),
    (5, "int16", 2, 7, Varint(2)),
    (6, "int8", 1, 7, Varint(1)),
    (7, "string", 0, 8, Varint(1)),
    (8, "complex64", 8, 9, Fixed32),
    (9, "int64", 8, 10, Varint(8)),
    (10, "bool", 1, 11, Varint(1)),
    (11, "int8", 1, 7, Varint(1)),
    (12, "uint8", 1, 7, Varint(1)),
    (13, "int32", 4, 7, Varint(4)),
    (14, "bfloat16", 2, 13, Varint(2)),
    (15, "int16", 2, 7, Varint(2)),
    (16, "uint16", 2, 7, Varint(2)),
    (17, "uint16", 2, 7, Varint(2)),
    (18, "complex128", 16, 12, Fixed64),
    (19, "float16", 2, 13, Varint(2)),
    (20, "resource", 0, 14, Varint(1)),
    (21, "variant", 0, 15, Varint(1)),
    (22, "uint32", 4, 16, Varint(4)),
    (23, "uint64", 8, 17, Varint(8)),
    (24, "float8_e5m2", 1, 18, Varint(1)),
    (25, "float8_e4m3fn", 1, 18, Varint(1)),
    (26, "float8_e4m3fnuz", 1, 18, Varint(1)),
    (28, "float8_e5m2fnuz", 1, 18, Varint(1)),
];

impl DataType {
    /// Byte strings.
    pub const STRING: Self = Self(7);

    fn row(self) -> Option<&'static Row> {
        TYPES.iter().find(|row| row.0 == self.0)
    }

    /// What NumPy and `ml_dtypes` call the stored numbers, so `qint8` is `int8`. `None` if it is not known.
    pub fn name(self) -> Option<&'static str> {
        self.row().map(|row| row.1)
    }

    /// The bytes of an element. `None` for strings, variants, resources and unknown types.
    pub fn size(self) -> Option<u8> {
        self.row().map(|row| row.2).filter(|&size| size > 0)
    }

    /// Whether it is `qint8` or one of its kin, whose range only the nodes around it tell.
    pub fn is_quantized(self) -> bool {
        matches!(self.0, 11..=13 | 15 | 16)
    }

    pub(crate) fn typed_field(self) -> Option<(u32, Wire)> {
        self.row().map(|row| (row.3, row.4))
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
