use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};
use half::{bf16, f16};

use crate::DType;

/// The Rust type of a [`DType`]. Complex numbers are arrays of two floats.
///
/// A type without one, such as `float8_e5m2`, is read as bytes or cast first.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The type that a tensor must have to be read as `Self`.
    const DTYPE: DType;
}

#[allow(unreachable_pub, reason = "a supertrait of a public trait")]
mod sealed {
    use super::{CheckedBitPattern, NoUninit, Zeroable};

    pub trait Sealed: CheckedBitPattern + NoUninit + Zeroable {
        /// `None` for `bool`, which not every byte is.
        fn as_bytes_mut(values: &mut [Self]) -> Option<&mut [u8]>;
    }
}

macro_rules! elements {
    ($($element:ty => $dtype:ident),* $(,)?) => {$(
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $element {
            fn as_bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(values))
            }
        }
    )*};
}

elements! {
    u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64,
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64,
    f16 => Float16, bf16 => BFloat16, f32 => Float32, f64 => Float64,
    [f16; 2] => Complex32, [bf16; 2] => BComplex32, [f32; 2] => Complex64, [f64; 2] => Complex128,
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Sealed for bool {
    fn as_bytes_mut(_: &mut [Self]) -> Option<&mut [u8]> {
        None
    }
}
