//! NumPy's arrays: in npy files, in pickles, and in joblib's streams.

mod array;
mod descr;
pub(super) mod joblib;
#[cfg(feature = "numpy")]
pub(super) mod npy;
pub(super) mod pickled;
