//! The converter's quantization modes.

use std::fmt;
use std::str::FromStr;

use crate::{DType, Error, ErrorKind};

/// The types in which a model is stored: the `--quantization` option of CTranslate2's converters.
///
/// The weights of linear, embedding and convolution layers take the first type in the name. Other float
/// variables, such as norms and biases, take the last. Scalars and integers never change.
///
/// ```
/// use ct2_format::Mode;
///
/// assert_eq!("int8_float16".parse::<Mode>()?, Mode::Int8Float16);
/// assert_eq!(Mode::BFloat16.to_string(), "bfloat16");
/// # Ok::<(), ct2_format::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Mode {
    /// Everything in `float32`.
    Float32,
    /// Everything in `float16`.
    Float16,
    /// Everything in `bfloat16`.
    BFloat16,
    /// Weights in `int8`; the other variables stay as they are.
    Int8,
    /// Weights in `int8`, the rest in `float32`.
    Int8Float32,
    /// Weights in `int8`, the rest in `float16`.
    Int8Float16,
    /// Weights in `int8`, the rest in `bfloat16`.
    Int8BFloat16,
    /// Weights in `int16`, the rest in `float32`.
    Int16,
}

impl Mode {
    /// Every mode.
    pub const ALL: &'static [Self] = &[
        Self::Float32,
        Self::Float16,
        Self::BFloat16,
        Self::Int8,
        Self::Int8Float32,
        Self::Int8Float16,
        Self::Int8BFloat16,
        Self::Int16,
    ];

    /// The converter's name for the mode, such as `int8_float16`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Float32 => "float32",
            Self::Float16 => "float16",
            Self::BFloat16 => "bfloat16",
            Self::Int8 => "int8",
            Self::Int8Float32 => "int8_float32",
            Self::Int8Float16 => "int8_float16",
            Self::Int8BFloat16 => "int8_bfloat16",
            Self::Int16 => "int16",
        }
    }

    pub(crate) fn weight_type(self) -> DType {
        match self {
            Self::Float32 => DType::Float32,
            Self::Float16 => DType::Float16,
            Self::BFloat16 => DType::BFloat16,
            Self::Int8 | Self::Int8Float32 | Self::Int8Float16 | Self::Int8BFloat16 => DType::Int8,
            Self::Int16 => DType::Int16,
        }
    }

    /// The type of the other float variables, if the mode sets one.
    pub(crate) fn float_type(self) -> Option<DType> {
        match self {
            Self::Float32 | Self::Int8Float32 | Self::Int16 => Some(DType::Float32),
            Self::Float16 | Self::Int8Float16 => Some(DType::Float16),
            Self::BFloat16 | Self::Int8BFloat16 => Some(DType::BFloat16),
            Self::Int8 => None,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|mode| mode.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|mode| mode.name()).collect();
            let message = format!("unknown quantization mode {name:?}: the modes are {}", names.join(", "));
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }
}
