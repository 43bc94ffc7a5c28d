//! Writing tensors. Every file is planned, and so checked, before the first byte of any is written.

#[cfg(feature = "ctranslate2")]
mod ctranslate2;
mod format;
#[cfg(feature = "numpy")]
mod numpy;
mod options;
#[cfg(feature = "pytorch")]
mod pickler;
mod plan;
#[cfg(feature = "pytorch")]
mod pytorch;
#[cfg(feature = "safetensors")]
mod safetensors;
mod shards;
mod staging;

pub use self::format::SaveFormat;
pub use self::options::{SaveOptions, save};
