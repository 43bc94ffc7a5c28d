//! Python's index objects, as the library's.

use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use tensor_loader::{ErrorKind, Index, Tensor};

use crate::error::exception;

/// `tensor[index]`, for integers, slices, `...` and `None`.
pub(crate) fn select(tensor: &Tensor, index: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let items = index.cast::<PyTuple>().map_or_else(|_| vec![index.clone()], |items| items.iter().collect());
    let indices = items.iter().map(parse).collect::<PyResult<Vec<_>>>()?;
    tensor.index(&indices).map_err(|error| match error.kind() {
        ErrorKind::NotFound => PyIndexError::new_err(error.to_string()),
        _ => exception(error),
    })
}

fn parse(item: &Bound<'_, PyAny>) -> PyResult<Index> {
    // No axis is as long as the clamped value.
    let clamped = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    if item.is_none() {
        return Ok(Index::NewAxis);
    }
    if item.is_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    if item.is_instance_of::<PySlice>() {
        let part = |name: &str| PyResult::Ok(item.getattr(name)?.extract::<Option<i128>>()?.map(clamped));
        let step = part("step")?.unwrap_or(1).try_into();
        let step = step.map_err(|_| PyValueError::new_err("a step must be positive"))?;
        return Ok(Index::Slice { start: part("start")?, end: part("stop")?, step });
    }
    // To NumPy and PyTorch, a bool is a mask.
    match item.extract().ok().filter(|_| !item.is_instance_of::<PyBool>()) {
        Some(at) => Ok(Index::At(clamped(at))),
        None => Err(PyTypeError::new_err(format!(
            "an index is an integer, a slice, `...` or None, not {}",
            item.get_type().name()?
        ))),
    }
}
