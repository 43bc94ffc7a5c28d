#![doc = include_str!("../README.md")]
// The shared stages serve every format, so parts of them are idle when some are off.
#![cfg_attr(
    not(all(feature = "pytorch", feature = "numpy", feature = "ctranslate2", feature = "safetensors")),
    allow(unused)
)]

#[cfg(target_endian = "big")]
compile_error!("tensor-loader hands out little-endian bytes as values, so it needs a little-endian target");

mod catalog;
mod context;
mod derive;
mod detect;
mod dtype;
mod element;
mod error;
mod formats;
mod kernels;
mod limits;
mod options;
#[cfg(feature = "pickle")]
mod scan;
mod source;
mod tensor;
mod view;
mod weights;
mod write;

pub use catalog::{Format, Map, MapIter, SideFile, Skipped, Value};
#[cfg(feature = "ctranslate2")]
pub use ct2_format::Mode as QuantizeMode;
pub use dtype::DType;
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use half;
pub use limits::Limit;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use options::{OpenOptions, Progress};
#[cfg(feature = "pickle")]
pub use scan::{Import, Scan, scan};
pub use tensor::{Location, StorageId, StoredBytes, Tensor, ViewId, check_expansion, load};
pub use weights::{Tensors, Weights};
pub use write::{Notice, PlannedFile, SaveFormat, SaveOptions, SavePlan, save};
