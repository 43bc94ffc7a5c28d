//! Metadata, to Python and from it.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple};
use tensor_loader::Value;

pub(crate) fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(value) => value.into_bound_py_any(py),
        Value::BigInt(digits) => big_integer(py, digits),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Str(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::List(items) => {
            items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        other => other.to_string().into_bound_py_any(py),
    }
}

fn big_integer<'py>(py: Python<'py>, digits: &str) -> PyResult<Bound<'py, PyAny>> {
    let int = py.get_type::<PyInt>();
    if digits.contains('x') {
        return int.call1((digits, 16));
    }
    // `int` itself refuses more than 4,300 decimal digits.
    int.call1((py.import("decimal")?.call_method1("Decimal", (digits,))?,))
}

/// `name` is its key, for the error.
pub(crate) fn from_python(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        return value.try_iter()?.map(|item| scalar(name, &item?)).collect::<PyResult<_>>().map(Value::List);
    }
    scalar(name, value)
}

fn scalar(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if value.is_none() {
        Value::None
    } else if value.is_instance_of::<PyBool>() {
        Value::Bool(value.extract()?)
    } else if value.is_instance_of::<PyInt>() {
        match value.extract() {
            Ok(small) => Value::Int(small),
            Err(_) => Value::BigInt(value.call_method0("__index__")?.str()?.extract()?),
        }
    } else if value.is_instance_of::<PyFloat>() {
        Value::Float(value.extract()?)
    } else if value.is_instance_of::<PyString>() {
        Value::Str(value.extract()?)
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().to_vec())
    } else {
        let given = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "the metadata {name:?} holds a {given}, but can be only a number, text, bytes, None or a list of those"
        )));
    })
}
