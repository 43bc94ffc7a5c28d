//! Where bytes come from: files, the caller's memory, and inflated streams.

mod inflate;
#[allow(unsafe_code)]
mod map;
#[allow(unsafe_code)]
pub(crate) mod memory;
mod region;
mod storage;

pub(crate) use inflate::inflate;
pub(crate) use region::Region;
pub(crate) use storage::Storage;
