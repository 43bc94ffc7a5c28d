//! Zips of npy files.

mod keys;
mod read;
mod write;

pub use keys::npz_keys;
pub use read::{Member, Npz};
pub use write::NpzWriter;
