//! What steps leave out or change: as data, and as warnings.

use std::ffi::CString;

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

/// Something that opening or a step left out or changed.
#[pyclass(frozen, eq, module = "tensor_loader")]
#[derive(PartialEq)]
pub(crate) struct Notice(pub(crate) tensor_loader::Notice);

#[pymethods]
impl Notice {
    /// What happened, without the names.
    #[getter]
    fn what(&self) -> &str {
        self.0.what()
    }

    /// All tensors, files or settings that it happened to.
    #[getter]
    fn names(&self) -> &[String] {
        self.0.names()
    }

    /// Whether it is just what the step is for, and so gives no warning.
    #[getter]
    fn is_routine(&self) -> bool {
        self.0.is_routine()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Notice: {}>", self.0)
    }
}

/// Warns of each of `notices` that is neither routine nor `known`.
pub(crate) fn warn(
    py: Python<'_>,
    notices: &[tensor_loader::Notice],
    known: &[tensor_loader::Notice],
) -> PyResult<()> {
    notices.iter().filter(|notice| !notice.is_routine() && !known.contains(notice)).try_for_each(|notice| {
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(notice.to_string())?, users_level(py)?)
    })
}

/// How far up the stack the first caller is that is not this package.
fn users_level(py: Python<'_>) -> PyResult<i32> {
    let (mut frame, mut level) = (py.import("sys")?.call_method0("_getframe").ok(), 1);
    while let Some(inner) = frame.filter(|frame| !frame.is_none()) {
        let module = inner.getattr("f_globals")?.call_method1("get", ("__name__",))?;
        if !module.extract::<&str>().is_ok_and(|name| name.starts_with("tensor_loader.")) {
            break;
        }
        (frame, level) = (Some(inner.getattr("f_back")?), level + 1);
    }
    Ok(level)
}
