//! Loading by path.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{Element, Error, ErrorKind, Header, Result, values};

/// Reads an npy file's elements, in row-major order whatever the file's, and its shape.
///
/// # Errors
///
/// If the file cannot be read or is invalid, or if `T` is not the stored type.
pub fn load<T: Element>(path: impl AsRef<Path>) -> Result<(Vec<T>, Vec<usize>)> {
    at_path(path.as_ref(), |path| {
        let mut file = File::open(path)?;
        let header = Header::read(&mut file)?;
        let metadata = file.metadata()?;
        // A pipe has no length to check beforehand.
        if metadata.is_file() {
            header.check_fits(metadata.len())?;
        }
        let values = values::from_source(&header, |out| {
            file.read_exact(out).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => {
                    Error::new(ErrorKind::Truncated, "the npy's data is truncated")
                }
                _ => error.into(),
            })
        })?;
        Ok((values, header.shape().to_vec()))
    })
}

/// Runs `job`, and names the file in its error.
pub(crate) fn at_path<T>(path: &Path, job: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    job(path).map_err(|error| error.in_file(path))
}
