//! The library's errors as Python's usual exceptions.

use std::io;

use pyo3::PyErr;
use pyo3::exceptions::{PyKeyError, PyMemoryError, PyOSError, PyValueError};
use tensor_loader::{Error, ErrorKind};

pub(crate) fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Io => os_error(&error, message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// For a name that was asked for and is not there.
pub(crate) fn key_error(error: Error) -> PyErr {
    PyKeyError::new_err(error.to_string())
}

/// Both ways choose the subclass, such as `FileNotFoundError`.
fn os_error(error: &Error, message: String) -> PyErr {
    let cause = error.io_error();
    match (cause.and_then(io::Error::raw_os_error), error.file()) {
        (Some(errno), Some(file)) if cfg!(unix) => {
            // Python prints the file's name itself.
            let reason = message.strip_prefix(&format!("{}: ", file.display())).unwrap_or(&message);
            PyOSError::new_err((errno, reason.to_owned(), file.as_os_str().to_owned()))
        }
        _ => io::Error::new(cause.map_or(io::ErrorKind::Other, io::Error::kind), message).into(),
    }
}
