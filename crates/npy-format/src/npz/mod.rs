//! Zips of npy files.

mod keys;
mod read;
#[cfg(feature = "write")]
mod write;

pub use keys::npz_keys;
pub use read::{Member, Npz};
#[cfg(feature = "write")]
pub use write::NpzWriter;
