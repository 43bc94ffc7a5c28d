//! Where bytes come from: files, the caller's memory or [`Source`], and inflated streams.

mod address;
mod at_hand;
mod bytes;
mod cached;
mod cursors;
mod fetched;
mod inflate;
#[allow(unsafe_code)]
mod map;
#[allow(unsafe_code)]
pub(crate) mod memory;
mod ranged;
mod reader;
mod region;
mod storage;
mod traits;

pub(crate) use address::{Address, folder_of};
pub(crate) use at_hand::Piece;
pub(crate) use bytes::Bytes;
pub(crate) use cached::Cached;
pub(crate) use cursors::Cursors;
pub(crate) use fetched::Fetched;
pub(crate) use inflate::inflate;
pub(crate) use map::{Map, PAGE};
pub(crate) use ranged::{IsStopped, REQUEST};
pub(crate) use reader::parse_stream;
pub(crate) use region::Region;
pub(crate) use storage::{Framing, Packed, Storage, Unpacked};
pub use traits::{Source, Store, StoreEntry};
