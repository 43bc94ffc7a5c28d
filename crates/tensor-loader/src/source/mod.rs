//! Where bytes come from: files, the caller's memory or [`Source`], and inflated streams.
//!
//! A [`Region`] is a range of any of these, and [`Bytes`] is one that is in memory. A [`Storage`] is a region that
//! tensors are views of, with the header, the compression and the checksum that its format gives it.

mod address;
mod at_hand;
mod bytes;
mod cached;
mod cursors;
mod decoding;
mod descriptors;
mod disk;
mod fetched;
mod inflate;
mod late;
#[allow(unsafe_code)]
mod map;
#[allow(unsafe_code)]
pub(crate) mod memory;
mod ranged;
mod reader;
mod region;
#[cfg(any(feature = "onnx", feature = "orbax", feature = "tensorflow"))]
mod skimmer;
mod storage;
mod sum;
mod traits;
#[cfg(feature = "zstd")]
mod transient;
mod version;

pub(crate) use address::{Address, folder_of};
pub(crate) use at_hand::Piece;
pub(crate) use bytes::Bytes;
pub(crate) use cached::Cached;
pub(crate) use cursors::Cursors;
pub(crate) use decoding::{Begun, Decoding, Pass};
pub(crate) use disk::DiskFile;
pub(crate) use fetched::Fetched;
pub(crate) use inflate::inflate;
pub(crate) use map::PAGE;
pub(crate) use ranged::{IsStopped, REQUEST};
pub(crate) use reader::parse_stream;
pub(crate) use region::Region;
#[cfg(any(feature = "onnx", feature = "orbax", feature = "tensorflow"))]
pub(crate) use skimmer::Skimmer;
pub(crate) use storage::{Framing, Packed, Storage, Unpacked};
pub(crate) use sum::Sum;
pub use traits::{Source, Store, StoreEntry};
#[cfg(feature = "zstd")]
pub(crate) use transient::{Shelf, Transient};
pub(crate) use version::Version;
