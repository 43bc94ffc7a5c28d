use std::fmt;

use burn_store::ApplyResult;

/// Why a module could not be loaded.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Parameters are missing, have another shape or kind, or could not be read. The others have been loaded.
    Incomplete(Box<ApplyResult>),
    /// Renaming has given two tensors this name.
    SameName(String),
    /// A [`WeightsStore`](crate::WeightsStore) was asked to save a module.
    ReadOnly,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete(result) => write!(f, "the weights do not fit the module:\n{result}"),
            Self::SameName(name) => write!(f, "renaming gives two tensors the name {name:?}"),
            Self::ReadOnly => {
                f.write_str("opened weights cannot be written to; save with one of burn's stores")
            }
        }
    }
}

impl std::error::Error for Error {}
