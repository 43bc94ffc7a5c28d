//! One module for each format, and one row for it in [`table`]. A reader only adds entries to the catalog,
//! and fetches no tensor data. [`open`] picks the reader, and [`python`] serves all that hold pickles.

mod archive;
#[cfg(feature = "ctranslate2")]
mod ct2;
mod deepspeed;
#[cfg(feature = "gguf")]
mod gguf;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(feature = "orbax")]
mod jax;
mod meta;
mod nemo;
#[cfg(feature = "pickle")]
mod numpy;
#[cfg(feature = "onnx")]
mod onnx;
mod open;
#[cfg(feature = "pickle")]
pub(crate) mod pickle;
#[cfg(feature = "pickle")]
pub(crate) mod python;
mod ranks;
#[cfg(feature = "safetensors")]
mod safetensors;
mod safetensors_ranks;
mod shards;
mod table;
#[cfg(feature = "tensorflow")]
mod tensorflow;
#[cfg(feature = "pytorch")]
mod torch;

#[cfg(feature = "ctranslate2")]
pub(crate) use self::ct2::convert_error as ct2_error;
#[cfg(feature = "gguf")]
pub(crate) use self::gguf::block_type as gguf_block_type;
pub(crate) use self::open::{HEAD, hides_contents};
#[cfg(feature = "safetensors")]
pub(crate) use self::safetensors::DTYPES as SAFETENSORS_TYPES;
pub(crate) use self::table::FORMATS;
#[cfg(feature = "pytorch")]
pub(crate) use self::torch::storage::CLASSIC as CLASSIC_TORCH_TYPES;
