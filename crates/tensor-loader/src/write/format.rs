//! The formats that can be written, and what each can hold.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::error;
use crate::{DType, Error, Result, Value};

/// A format that can be written. Prints and parses by its [`name`](Self::name).
///
/// Every variant exists in every build. One whose Cargo feature is off holds nothing, and writing it is an
/// error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SaveFormat {
    /// A safetensors file. Wider types come first, and tied weights are written under each name.
    Safetensors,
    /// A checkpoint for `torch.load`, also with `weights_only` and `mmap`. Tied weights stay tied.
    PyTorch,
    /// A zip of NumPy arrays. Tied weights are written under each name.
    Npz,
    /// One NumPy array, without its name.
    Npy,
}

impl SaveFormat {
    /// Every format.
    pub const ALL: &[Self] = &[Self::Safetensors, Self::PyTorch, Self::Npz, Self::Npy];

    /// `safetensors`, `pytorch`, `npz` or `npy`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Safetensors => "safetensors",
            Self::PyTorch => "pytorch",
            Self::Npz => "npz",
            Self::Npy => "npy",
        }
    }

    /// The format that the extension of `path` stands for, in either case: `.safetensors`; `.pt`, `.pth`,
    /// `.bin` or `.ckpt`; `.npz`; `.npy`.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "safetensors" => Some(Self::Safetensors),
            "pt" | "pth" | "bin" | "ckpt" => Some(Self::PyTorch),
            "npz" => Some(Self::Npz),
            "npy" => Some(Self::Npy),
            _ => None,
        }
    }

    /// Whether it can hold tensors of this type.
    pub fn supports(self, dtype: DType) -> bool {
        match self {
            #[cfg(feature = "safetensors")]
            Self::Safetensors => super::safetensors::dtype_of(dtype).is_some(),
            #[cfg(feature = "numpy")]
            Self::Npz | Self::Npy => super::numpy::type_of(dtype).is_some(),
            _ => self == Self::PyTorch && cfg!(feature = "pytorch"),
        }
    }

    /// Whether it can hold this piece of metadata.
    ///
    /// safetensors holds strings, and NumPy's formats nothing. PyTorch holds all but lists of lists and
    /// integers beyond 2,040 bits.
    pub fn holds_metadata(self, value: &Value) -> bool {
        match self {
            #[cfg(feature = "pytorch")]
            Self::PyTorch => super::pickler::holds(value),
            _ => self == Self::Safetensors && cfg!(feature = "safetensors") && value.as_str().is_some(),
        }
    }

    pub(super) fn require_enabled(self) -> Result<()> {
        let (feature, is_on) = match self {
            Self::Safetensors => ("safetensors", cfg!(feature = "safetensors")),
            Self::PyTorch => ("pytorch", cfg!(feature = "pytorch")),
            Self::Npz | Self::Npy => ("numpy", cfg!(feature = "numpy")),
        };
        if is_on { Ok(()) } else { Err(Error::disabled(&format!("writing {self}"), feature)) }
    }
}

impl fmt::Display for SaveFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for SaveFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|format| format.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|format| format.name()).collect();
            error!(InvalidArgument, "{name:?} is not one of the formats {}", names.join(", "))
        })
    }
}
