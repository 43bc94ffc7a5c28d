//! Element types, and how each binary version spells them.

use std::fmt;

use half::{bf16, f16};

/// The element type of a variable. Elements are stored little-endian.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum DType {
    /// IEEE 754 single precision.
    Float32,
    /// Signed 8-bit integer. Booleans and UTF-8 text are stored as this type too.
    Int8,
    /// Signed 16-bit integer.
    Int16,
    /// Signed 32-bit integer. AWQ packs eight 4-bit values into each.
    Int32,
    /// IEEE 754 half precision.
    Float16,
    /// The upper half of a `float32`.
    BFloat16,
}

impl DType {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::Int8 => 1,
            Self::Int16 | Self::Float16 | Self::BFloat16 => 2,
            Self::Float32 | Self::Int32 => 4,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float16 | Self::BFloat16)
    }

    /// The type id of versions 4 and later, which is the order of declaration.
    pub(crate) fn id(self) -> u8 {
        self as u8
    }

    pub(crate) fn from_id(id: u8) -> Option<Self> {
        let all = [Self::Float32, Self::Int8, Self::Int16, Self::Int32, Self::Float16, Self::BFloat16];
        all.into_iter().find(|dtype| dtype.id() == id)
    }

    /// Versions 1 to 3 store only an element's width, and so know three types.
    pub(crate) fn from_width(width: usize) -> Option<Self> {
        [Self::Float32, Self::Int8, Self::Int16].into_iter().find(|dtype| dtype.size() == width)
    }
}

/// Prints CTranslate2's name for the type, such as `bfloat16`.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Float32 => "float32",
            Self::Int8 => "int8",
            Self::Int16 => "int16",
            Self::Int32 => "int32",
            Self::Float16 => "float16",
            Self::BFloat16 => "bfloat16",
        })
    }
}

/// A Rust type that stands for a [`DType`]. This trait is sealed.
pub trait Element: sealed::Sealed {
    /// The type under which it is stored.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed: bytemuck::Pod {
        /// Converts between the host's byte order and little-endian, in either direction.
        fn little_endian(self) -> Self;
    }
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $type {
            #[inline]
            fn little_endian(self) -> Self {
                Self::from_ne_bytes(self.to_le_bytes())
            }
        }
    )*};
}

elements!(f32 => Float32, i8 => Int8, i16 => Int16, i32 => Int32, f16 => Float16, bf16 => BFloat16);
