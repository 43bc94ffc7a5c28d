//! The half of the package that is written in Python.

use pyo3::prelude::*;

/// A function or a class of one of its modules, which is imported when it is first needed.
pub(crate) fn item<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(format!("tensor_loader.{module}"))?.getattr(name)
}
