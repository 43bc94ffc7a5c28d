//! Types of elements, as Python's libraries spell them.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyString};
use tensor_loader::DType;

use crate::error::exception;
use crate::package;

const AUTO: &str = "auto";

pub(crate) fn parse_dtype(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    if let Ok(name) = dtype.cast::<PyString>() {
        return name.to_str()?.trim_start_matches("torch.").parse().map_err(exception);
    }
    // Every library takes Python's own two for the widest, whatever it calls `"float"`.
    if dtype.is(dtype.py().get_type::<PyFloat>()) {
        return Ok(DType::Float64);
    }
    if dtype.is(dtype.py().get_type::<PyInt>()) {
        return Ok(DType::Int64);
    }
    // `numpy.float16` is a class, `numpy.dtype("f2")` has a name, and `torch.float16` only prints one.
    let name = match dtype.getattr_opt("__name__")? {
        Some(name) => name,
        None => dtype.getattr_opt("name")?.unwrap_or_else(|| dtype.clone()),
    };
    let name = name.str()?.to_str()?.to_lowercase();
    name.rsplit('.').next().unwrap_or(&name).trim_end_matches('_').parse().map_err(exception)
}

/// `None` for `"auto"`.
pub(crate) fn parse_choice(dtype: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    if dtype.extract::<&str>().is_ok_and(|name| name == AUTO) {
        Ok(None)
    } else {
        parse_dtype(dtype).map(Some)
    }
}

/// The inverse of [`parse_choice`].
pub(crate) fn choice_name(dtype: Option<DType>) -> &'static str {
    dtype.map_or(AUTO, DType::name)
}

/// As a `tensor_loader.DType`.
pub(crate) fn to_python(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let class = CLASS.get_or_try_init(py, || package::item(py, "_dtype", "DType").map(Bound::unbind))?;
    class.bind(py).call1((dtype.name(),))
}

/// The name of a type that is given as `Tensor.to` takes it.
#[pyfunction]
pub(crate) fn dtype_name(dtype: &Bound<'_, PyAny>) -> PyResult<&'static str> {
    parse_dtype(dtype).map(DType::name)
}

/// Whether each element of this type is one real floating-point number.
#[pyfunction]
pub(crate) fn is_float(dtype: &Bound<'_, PyAny>) -> PyResult<bool> {
    parse_dtype(dtype).map(DType::is_float)
}
