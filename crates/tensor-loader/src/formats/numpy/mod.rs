//! NumPy's arrays: in npy files, in pickles, and in joblib's streams.

mod array;
mod columns;
mod descr;
mod hook;
pub(super) mod joblib;
mod lookalike;
#[cfg(feature = "numpy")]
pub(super) mod npy;
mod parts;
mod pickled;
mod tree;

pub(super) use self::hook::NumPy;
