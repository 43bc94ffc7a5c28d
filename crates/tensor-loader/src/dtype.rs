use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Bool,
    Integer,
    Float,
    Complex,
    Opaque,
}

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $size:literal, $family:ident;)*) => {
        /// The type of a tensor's elements. Prints and parses by PyTorch's names, such as `bfloat16`, and also parses
        /// short ones such as `bf16`, `fp16` and `half`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// PyTorch's and NumPy's name.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes per element.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            const fn family(self) -> Family {
                match self { $(Self::$variant => Family::$family,)* }
            }
        }
    };
}

dtypes! {
    /// `bool`.
    Bool = "bool", 1, Bool;
    /// `u8`.
    UInt8 = "uint8", 1, Integer;
    /// `u16`.
    UInt16 = "uint16", 2, Integer;
    /// `u32`.
    UInt32 = "uint32", 4, Integer;
    /// `u64`.
    UInt64 = "uint64", 8, Integer;
    /// `i8`.
    Int8 = "int8", 1, Integer;
    /// `i16`.
    Int16 = "int16", 2, Integer;
    /// `i32`.
    Int32 = "int32", 4, Integer;
    /// `i64`; also NumPy's dates and durations.
    Int64 = "int64", 8, Integer;
    /// [`half::f16`].
    Float16 = "float16", 2, Float;
    /// [`half::bf16`].
    BFloat16 = "bfloat16", 2, Float;
    /// `f32`.
    Float32 = "float32", 4, Float;
    /// `f64`.
    Float64 = "float64", 8, Float;
    /// `[half::f16; 2]`, real then imaginary.
    Complex32 = "complex32", 4, Complex;
    /// `[half::bf16; 2]`, real then imaginary.
    BComplex32 = "bcomplex32", 4, Complex;
    /// `[f32; 2]`, real then imaginary.
    Complex64 = "complex64", 8, Complex;
    /// `[f64; 2]`, real then imaginary.
    Complex128 = "complex128", 16, Complex;
    /// 4 exponent and 3 mantissa bits, without infinities.
    Float8E4M3Fn = "float8_e4m3fn", 1, Float;
    /// 5 exponent and 2 mantissa bits.
    Float8E5M2 = "float8_e5m2", 1, Float;
    /// 4 exponent and 3 mantissa bits, without infinities or a negative zero.
    Float8E4M3Fnuz = "float8_e4m3fnuz", 1, Float;
    /// 5 exponent and 2 mantissa bits, without infinities or a negative zero.
    Float8E5M2Fnuz = "float8_e5m2fnuz", 1, Float;
    /// A power of two, as used for block scales.
    Float8E8M0Fnu = "float8_e8m0fnu", 1, Float;
    /// 5 exponent and 3 mantissa bits, without a sign.
    Float8E5M3Fnu = "float8_e5m3fnu", 1, Float;
    /// Two 4-bit floats in a byte. The shape counts bytes.
    Float4E2M1FnX2 = "float4_e2m1fn_x2", 1, Opaque;
    /// A byte without a meaning of its own.
    Bits8 = "bits8", 1, Opaque;
    /// Two bytes without a meaning of their own.
    Bits16 = "bits16", 2, Opaque;
    /// Eight 1-bit fields in a byte.
    Bits1x8 = "bits1x8", 1, Opaque;
    /// Four 2-bit fields in a byte.
    Bits2x4 = "bits2x4", 1, Opaque;
    /// Two 4-bit fields in a byte.
    Bits4x2 = "bits4x2", 1, Opaque;
}

impl DType {
    /// Whether each element is one real floating-point number.
    pub const fn is_float(self) -> bool {
        matches!(self.family(), Family::Float)
    }

    /// Whether each element is an integer. `Bool` is not.
    pub const fn is_integer(self) -> bool {
        matches!(self.family(), Family::Integer)
    }

    /// Whether each element is a pair of floats.
    pub const fn is_complex(self) -> bool {
        matches!(self.family(), Family::Complex)
    }

    /// The code, bits and lanes of [DLPack](https://dmlc.github.io/dlpack)'s `DLDataType`, if it has this type.
    ///
    /// ```
    /// assert_eq!(tensor_loader::DType::BFloat16.dlpack(), Some((4, 16, 1)));
    /// ```
    pub const fn dlpack(self) -> Option<(u8, u8, u16)> {
        let code = match self {
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => 0,
            Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64 => 1,
            Self::Float16 | Self::Float32 | Self::Float64 => 2,
            Self::BFloat16 => 4,
            Self::Complex32 | Self::Complex64 | Self::Complex128 => 5,
            Self::Bool => 6,
            Self::Float8E4M3Fn => 10,
            Self::Float8E4M3Fnuz => 11,
            Self::Float8E5M2 => 12,
            Self::Float8E5M2Fnuz => 13,
            Self::Float8E8M0Fnu => 14,
            Self::Float4E2M1FnX2 => return Some((17, 4, 2)),
            _ => return None,
        };
        Some((code, self.size() as u8 * 8, 1))
    }

    /// The type of each half of a complex number; any other type itself.
    pub(crate) const fn component(self) -> Self {
        match self {
            Self::Complex32 => Self::Float16,
            Self::BComplex32 => Self::BFloat16,
            Self::Complex64 => Self::Float32,
            Self::Complex128 => Self::Float64,
            real => real,
        }
    }

    /// Also by the short names of PyTorch and of training scripts, which no file uses.
    pub(crate) fn called(name: &str) -> Option<Self> {
        Some(match name {
            "fp16" | "f16" | "half" => Self::Float16,
            "bf16" => Self::BFloat16,
            "fp32" | "f32" | "float" => Self::Float32,
            "fp64" | "f64" | "double" => Self::Float64,
            "short" => Self::Int16,
            "long" => Self::Int64,
            _ => return Self::named(name),
        })
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
