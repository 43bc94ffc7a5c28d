//! Saving and appending by path.

mod append;
mod replacement;

use std::path::Path;

pub(crate) use replacement::Replacement;

use crate::file::at_path;
use crate::{Array, Element, Result};

/// Saves row-major `values` as an npy file of the given shape. See [`Array::save`].
///
/// # Errors
///
/// If the shape does not match the number of values, or if writing fails.
pub fn save<T: Element>(path: impl AsRef<Path>, values: &[T], shape: &[usize]) -> Result<()> {
    Array::from_values(values, shape)?.save(path)
}

/// Appends rows to an npy file, and creates it if it is missing. `shape` is that of the new rows, such as
/// `[2, 768]` for two of them.
///
/// # Errors
///
/// As [`Array::append_to`], or if the shape does not match the number of values.
pub fn append<T: Element>(path: impl AsRef<Path>, values: &[T], shape: &[usize]) -> Result<()> {
    Array::from_values(values, shape)?.append_to(path)
}

impl Array<'_> {
    /// Saves the array through a temporary file beside `path`, which is then renamed to it.
    ///
    /// # Errors
    ///
    /// If writing fails, or if `path` is not a regular file. What was there is then unchanged.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        at_path(path.as_ref(), |path| {
            let replacement = Replacement::of(path)?;
            self.write(replacement.file())?;
            replacement.commit()
        })
    }

    /// Appends the array to an npy file: along the first axis, or along the last if this array is in
    /// Fortran order. A missing file is created.
    ///
    /// The data is written first and the header last, so the file stays readable if the process is
    /// killed. A file whose header has no room for the new shape is rewritten beside itself and renamed.
    ///
    /// # Errors
    ///
    /// If the type, the order or another dimension differs from the file's; if the file holds a single
    /// value, objects, or a second array; if reading or writing fails.
    pub fn append_to(&self, path: impl AsRef<Path>) -> Result<()> {
        at_path(path.as_ref(), |path| append::append(path, self))
    }
}
