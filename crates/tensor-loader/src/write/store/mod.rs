//! Puts files into a caller's store so that a reader finds the old model, the new one or an error.

mod listing;
mod staging;
mod traits;

pub(super) use self::listing::Listing;
pub(super) use self::staging::Staging;
pub use self::traits::{Uploads, WritableStore};
