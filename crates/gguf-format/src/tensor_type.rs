//! The types of tensors, and the size of their blocks.

use std::fmt;

macro_rules! tensor_types {
    ($($id:literal $name:ident $values:literal $bytes:literal $doc:literal)*) => {
        /// How a tensor is stored: as plain numbers, or in blocks of codes with their own scales.
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "these are the names that everyone knows")]
        pub enum TensorType {
            $(#[doc = $doc] $name = $id,)*
        }

        impl TensorType {
            /// Every type that this crate knows.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The type with this number in a file. `None` for those of forks, and those that were removed.
            pub const fn from_id(id: u32) -> Option<Self> {
                match id {
                    $($id => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// Its name, such as `"Q4_K"`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The values in a block: 1 for a plain type.
            pub const fn block_values(self) -> usize {
                match self {
                    $(Self::$name => $values,)*
                }
            }

            /// The bytes in a block.
            pub const fn block_bytes(self) -> usize {
                match self {
                    $(Self::$name => $bytes,)*
                }
            }
        }
    };
}

tensor_types! {
//  id name    values bytes
    0  F32       1    4 "`f32`."
    1  F16       1    2 "IEEE half precision."
    30 BF16      1    2 "The top half of an `f32`."
    28 F64       1    8 "`f64`."
    43 F8_E4M3   1    1 "Floats with 4 bits of exponent, 3 of mantissa and no infinity."
    24 I8        1    1 "`i8`."
    25 I16       1    2 "`i16`."
    26 I32       1    4 "`i32`."
    27 I64       1    8 "`i64`."
    41 Q1_0    128   18 "Signs and a scale."
    42 Q2_0     64   18 "2-bit codes and a scale."
    2  Q4_0     32   18 "4-bit codes and a scale."
    3  Q4_1     32   20 "4-bit codes, a scale and an offset."
    6  Q5_0     32   22 "5-bit codes and a scale."
    7  Q5_1     32   24 "5-bit codes, a scale and an offset."
    8  Q8_0     32   34 "8-bit codes and a scale."
    9  Q8_1     32   36 "8-bit codes, a scale and their sum."
    10 Q2_K    256   84 "2-bit codes, with a scale and an offset for every 16."
    11 Q3_K    256  110 "3-bit codes, with a scale for every 16."
    12 Q4_K    256  144 "4-bit codes, with a scale and an offset for every 32."
    13 Q5_K    256  176 "5-bit codes, with a scale and an offset for every 32."
    14 Q6_K    256  210 "6-bit codes, with a scale for every 16."
    15 Q8_K    256  292 "8-bit codes, a scale and their sums."
    19 IQ1_S   256   50 "Groups of 8 from a table of 2,048, with a scale for every 32 values."
    29 IQ1_M   256   56 "Groups of 8 from a table of 2,048, with a scale for every 16 values."
    16 IQ2_XXS 256   66 "Groups of 8 from a table of 256, and signs."
    17 IQ2_XS  256   74 "Groups of 8 from a table of 512, and signs."
    22 IQ2_S   256   82 "Groups of 8 from a table of 1,024, and signs."
    18 IQ3_XXS 256   98 "Groups of 4 from a table of 256, and signs."
    21 IQ3_S   256  110 "Groups of 4 from a table of 512, and signs."
    20 IQ4_NL   32   18 "4-bit codes for unevenly spaced levels, and a scale."
    23 IQ4_XS  256  136 "4-bit codes for unevenly spaced levels, with a scale for every 32."
    34 TQ1_0   256   54 "Ternary digits, five in a byte, and a scale."
    35 TQ2_0   256   66 "Ternary digits, four in a byte, and a scale."
    39 MXFP4    32   17 "4-bit floats and a power of two."
    40 NVFP4    64   36 "4-bit floats, with an 8-bit float as the scale of every 16."
}

impl TensorType {
    /// Its number in a file.
    pub const fn id(self) -> u32 {
        self as u32
    }

    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|tensor_type| tensor_type.name() == name)
    }

    /// Whether it is stored in blocks.
    pub const fn is_quantized(self) -> bool {
        self.block_values() > 1
    }

    /// The bytes that a tensor of this shape takes, or why there can be none.
    pub(crate) fn byte_len(self, shape: &[u64]) -> Result<u64, String> {
        let (&row, outer) = shape.split_last().unwrap_or((&1, &[]));
        let values = self.block_values() as u64;
        if row % values != 0 {
            return Err(format!("its rows of {row} values are no multiple of {self}'s blocks of {values}"));
        }
        let overflow =
            || format!("the size of its shape overflows, with {} axes and rows of {row}", shape.len());
        // An axis of length 0 must not hide that the others are absurd.
        let product =
            |first: u64| outer.iter().try_fold(first.max(1), |product, &len| product.checked_mul(len.max(1)));
        product(row).ok_or_else(overflow)?;
        let bytes = (row / values).checked_mul(self.block_bytes() as u64).and_then(product);
        bytes.map(|bytes| if shape.contains(&0) { 0 } else { bytes }).ok_or_else(overflow)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
