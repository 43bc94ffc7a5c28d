//! The formats that can be written: one module and one row of [`TABLE`] each.

#[cfg(feature = "gguf")]
mod gguf;
#[cfg(feature = "numpy")]
mod numpy;
#[cfg(feature = "pytorch")]
mod pickler;
#[cfg(feature = "pytorch")]
mod pytorch;
#[cfg(feature = "safetensors")]
mod safetensors;
#[cfg(all(test, feature = "pytorch"))]
mod tests;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::writer::Writer;
use crate::error::error;
use crate::{DType, Error, Format, Result, Tensor, Value};

struct Row {
    format: Format,
    /// In lower case.
    extensions: &'static [&'static str],
    feature: &'static str,
    /// `None` if the feature is off.
    writer: Option<&'static dyn Writer>,
}

macro_rules! table {
    ($($(#[$doc:meta])* $variant:ident = $extensions:expr, $feature:literal, $writer:expr;)*) => {
        /// A format that can be written. Prints and parses by its [`name`](Self::name).
        ///
        /// Every variant exists in every build. One whose Cargo feature is off holds nothing, and writing it is
        /// an error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum SaveFormat {
            $($(#[$doc])* $variant,)*
        }

        impl SaveFormat {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        /// In the order of the variants.
        const TABLE: &[Row] = &[$({
            #[cfg(feature = $feature)]
            let writer: Option<&dyn Writer> = Some(&$writer);
            #[cfg(not(feature = $feature))]
            let writer = None;
            Row { format: Format::$variant, extensions: &$extensions, feature: $feature, writer }
        }),*];
    };
}

// The variant, its extensions, its Cargo feature and its writer.
table! {
    /// A safetensors file. Wider types come first, and tied weights are written under each name.
    Safetensors = ["safetensors"], "safetensors", safetensors::Safetensors;
    /// A checkpoint for `torch.load`, also with `weights_only` and `mmap`. Tied weights stay tied. Its
    /// extensions are `.pt`, `.pth`, `.bin` and `.ckpt`.
    PyTorch = ["pt", "pth", "bin", "ckpt"], "pytorch", pytorch::PyTorch;
    /// A zip of NumPy arrays. Tied weights are written under each name.
    Npz = ["npz"], "numpy", numpy::Npz;
    /// One NumPy array, without its name.
    Npy = ["npy"], "numpy", numpy::Npy;
    /// A GGUF file. A model that was read from GGUF keeps blocks and the types of metadata,
    /// and so stays a model that llama.cpp runs. A model's folder gets [llama.cpp's layout](crate::Layout::LlamaCpp).
    /// For anything else it is only a container of plain tensors.
    Gguf = ["gguf"], "gguf", gguf::Gguf;
}

impl SaveFormat {
    const fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// The variant's name in lower case, such as `safetensors` or `pytorch`.
    pub const fn name(self) -> &'static str {
        self.as_read().name()
    }

    pub(super) const fn as_read(self) -> Format {
        self.row().format
    }

    /// The format that the extension of `path` stands for, in either case. That is the format's name, unless
    /// its variant lists others.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?.to_str()?.to_ascii_lowercase();
        Self::ALL.iter().copied().find(|format| format.row().extensions.contains(&extension.as_str()))
    }

    /// Whether it can hold tensors of this type.
    pub fn supports(self, dtype: DType) -> bool {
        self.row().writer.is_some_and(|writer| writer.supports(dtype))
    }

    /// Whether it can hold the elements of this tensor: by their type, or as quantized blocks.
    pub fn holds(self, tensor: &Tensor) -> bool {
        self.row().writer.is_some_and(|writer| writer.holds(tensor))
    }

    /// Whether this quantized tensor is written with all that it needs to give its real values again.
    pub fn keeps_scales(self, tensor: &Tensor) -> bool {
        self.row().writer.is_some_and(|writer| writer.keeps_scales(tensor))
    }

    /// Whether it can hold this piece of metadata.
    ///
    /// safetensors holds strings, and NumPy's formats nothing. PyTorch holds all but lists of lists and
    /// integers beyond 2,040 bits.
    pub fn holds_metadata(self, value: &Value) -> bool {
        self.row().writer.is_some_and(|writer| writer.holds_metadata(value))
    }

    /// Whether it goes with [`SaveOptions::compress`](crate::SaveOptions::compress).
    pub fn can_compress(self) -> bool {
        self.row().writer.is_some_and(|writer| writer.can_compress())
    }

    /// Whether a file can hold more than one tensor.
    pub fn holds_several(self) -> bool {
        self.row().writer.is_some_and(|writer| writer.holds_several())
    }

    pub(super) fn writer(self) -> Result<&'static dyn Writer> {
        self.row().writer.ok_or_else(|| Error::disabled(&format!("writing {self}"), self.row().feature))
    }

    /// Such as `.safetensors, .pt`.
    pub(super) fn usual_extensions() -> String {
        TABLE.iter().map(|row| format!(".{}", row.extensions[0])).collect::<Vec<_>>().join(", ")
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
