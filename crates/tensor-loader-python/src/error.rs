//! The library's errors as Python's usual exceptions.

use std::{fmt, io};

use pyo3::exceptions::{PyFileExistsError, PyKeyError, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use tensor_loader::{Error, ErrorKind, Remedy};

pub(crate) fn exception(error: Error) -> PyErr {
    if let Some(Raised(raised)) = error.io_error().and_then(|cause| cause.get_ref()?.downcast_ref()) {
        return Python::attach(|py| raised.clone_ref(py));
    }
    let hints = error.remedies().iter().filter_map(hint_for);
    let message = hints.fold(error.to_string(), |message, hint| format!("{message}\nhint: {hint}"));
    match error.kind() {
        ErrorKind::Io => os_error(&error, message),
        ErrorKind::AlreadyExists => PyFileExistsError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

fn hint_for(remedy: &Remedy) -> Option<String> {
    Some(match remedy {
        Remedy::Dequantize => "`dequantized()` gives the real values".into(),
        Remedy::Cast(dtype) => format!("`dtype=\"{dtype}\"` casts it"),
        Remedy::Filter => "`filtered(keeps)` picks one".into(),
        Remedy::FilterFiles => "`filtered_files(keeps)` leaves a side file out".into(),
        Remedy::Subtree => "choose one with `open(path).subtree(prefix)`".into(),
        Remedy::StateDict => "take `state_dict()` before the other steps".into(),
        Remedy::Format(format) => format!("`format=\"{format}\"` holds it"),
        Remedy::KeepIntegers => "`keep_integers=True` writes the bare integers".into(),
        Remedy::SkipUnsupported => "`skip_unsupported=True` leaves out what cannot be written".into(),
        _ => return None,
    })
}

/// Calls Python from a thread of the library. What it raises comes out of [`exception`] as it was.
pub(crate) fn in_python<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> io::Result<T> {
    let outcome = Python::try_attach(call).ok_or_else(|| io::Error::other("Python is shutting down"))?;
    outcome.map_err(|raised| io::Error::other(Raised(raised)))
}

/// Printing it needs no GIL, unlike printing what it holds.
#[derive(Debug)]
struct Raised(PyErr);

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Python raised an exception")
    }
}

impl std::error::Error for Raised {}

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
