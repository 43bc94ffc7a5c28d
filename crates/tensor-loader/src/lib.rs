#![doc = include_str!("../README.md")]
// The shared stages serve every format and the writers, so parts of them are idle when some are off.
#![cfg_attr(
    not(all(
        feature = "pytorch",
        feature = "numpy",
        feature = "ctranslate2",
        feature = "safetensors",
        feature = "write",
        feature = "quantize"
    )),
    allow(unused)
)]

#[cfg(target_endian = "big")]
compile_error!("tensor-loader hands out little-endian bytes as values, so it needs a little-endian target");

// For the helpers that unit tests share with the others.
#[cfg(test)]
extern crate self as tensor_loader;

mod catalog;
mod container;
mod context;
mod derive;
mod dtype;
mod element;
mod error;
mod format;
mod formats;
mod hub;
mod inbox;
mod kernels;
mod layout;
mod limits;
mod measure;
mod merge;
mod notice;
mod offsets;
mod options;
#[cfg(feature = "quantize")]
mod quantize;
mod read;
#[cfg(feature = "pickle")]
mod scan;
mod source;
mod steps;
mod tensor;
mod threads;
pub mod tree;
mod view;
mod weights;
#[cfg(feature = "write")]
mod write;

pub use catalog::{Map, MapIter, Part, Skipped, Value};
pub use container::SideFile;
#[cfg(all(feature = "ctranslate2", feature = "write"))]
pub use ct2_format::Mode as QuantizeMode;
pub use derive::QuantizedLayer;
pub use dtype::DType;
pub use element::Element;
pub use error::{Error, ErrorKind, Remedy, Result};
pub use format::Format;
pub use half;
pub use inbox::{Inbox, Need, Next, Stream, Task};
pub use layout::Layout;
pub use limits::Limit;
pub use measure::{
    Change, Diff, DiffOptions, Difference, Fold, Histogram, Inventory, Number, Pairing, Statistics, Totals,
    diff, natural_order,
};
pub use merge::Merge;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use notice::Notice;
pub use options::{OpenOptions, Progress};
#[cfg(feature = "quantize")]
pub use quantize::{LayerCost, QuantizationReport, Quantizer};
pub use read::{Chunk, ReadOptions, check_expansion, load};
#[cfg(feature = "pickle")]
pub use scan::{Import, Scan, scan, scan_store};
pub use source::memory::OwnedBytes;
pub use source::{Source, Store, StoreEntry};
pub use tensor::{Index, Location, StorageId, StoredBytes, Tensor, ViewId, bare_codes, ties};
pub use tree::Tree;
pub use weights::{Tensors, Weights};
#[cfg(feature = "write")]
pub use write::{
    PlannedFile, SaveFormat, SaveOptions, SavePlan, Uploads, WritableStore, is_folder_target, save,
};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/runtime.md")]
struct RuntimeGuide;
