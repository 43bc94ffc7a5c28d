//! The Rust types that match NumPy's.

use bytemuck::{CheckedBitPattern, NoUninit, Pod};

use crate::{Error, ErrorKind, Kind, Result, TypeStr};

/// A Rust type that an array's elements can be read as and written from.
///
/// These are `bool`, the integers up to 64 bits, `f32`, `f64`, `half::f16` with the `half` feature,
/// and `[f32; 2]` and `[f64; 2]` for complex numbers. The trait is sealed.
pub trait Element: sealed::Sealed {
    /// The matching NumPy type, in the host's byte order.
    fn type_str() -> TypeStr {
        TypeStr::native(Self::KIND, size_of::<Self>())
    }
}

pub(crate) mod sealed {
    use super::{CheckedBitPattern, Kind, NoUninit, Pod, Result};

    pub trait Sealed: NoUninit + CheckedBitPattern {
        const KIND: Kind;
        /// A type of the same size for which any bytes are valid, to read into.
        type Raw: Pod;

        fn swap_bytes(raw: Self::Raw) -> Self::Raw;
        fn from_raw(raw: Vec<Self::Raw>) -> Result<Vec<Self>>;
    }
}

macro_rules! elements {
    ($kind:ident: $($type:ty),+; $swap:expr) => {$(
        impl Element for $type {}

        impl sealed::Sealed for $type {
            const KIND: Kind = Kind::$kind;
            type Raw = Self;

            #[inline]
            fn swap_bytes(raw: Self) -> Self {
                let swap: fn(Self) -> Self = $swap;
                swap(raw)
            }

            fn from_raw(raw: Vec<Self>) -> Result<Vec<Self>> {
                Ok(raw)
            }
        }
    )+};
}

elements!(Int: i8, i16, i32, i64; |int| int.swap_bytes());
elements!(UInt: u8, u16, u32, u64; |int| int.swap_bytes());
elements!(Float: f32, f64; |float| Self::from_bits(float.to_bits().swap_bytes()));
#[cfg(feature = "half")]
elements!(Float: half::f16; |float| Self::from_bits(float.to_bits().swap_bytes()));
elements!(Complex: [f32; 2], [f64; 2]; |[re, im]| [swap_part(re), swap_part(im)]);

fn swap_part<T: sealed::Sealed<Raw = T>>(part: T) -> T {
    T::swap_bytes(part)
}

impl Element for bool {}

impl sealed::Sealed for bool {
    const KIND: Kind = Kind::Bool;
    type Raw = u8;

    fn swap_bytes(raw: u8) -> u8 {
        raw
    }

    fn from_raw(raw: Vec<u8>) -> Result<Vec<Self>> {
        if let Some(index) = raw.iter().position(|&byte| byte > 1) {
            let message = format!("the bool at index {index} is {}, neither 0 nor 1", raw[index]);
            return Err(Error::new(ErrorKind::InvalidValue, message));
        }
        Ok(raw.into_iter().map(|byte| byte == 1).collect())
    }
}
