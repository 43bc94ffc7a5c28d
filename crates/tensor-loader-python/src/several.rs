//! What takes several lazy tensors: joining them, and asking how they relate.

use pyo3::prelude::*;
use tensor_loader::{DiffOptions, Result, Weights};

use crate::error::exception;
use crate::history::History;
use crate::tensor::Tensor;
use crate::{index, interrupt};

/// The lazy tensors one after the other along `axis`. They may come from different files.
#[pyfunction]
#[pyo3(signature = (tensors, axis = 0))]
pub(crate) fn concat<'py>(py: Python<'py>, tensors: Vec<Bound<'py, Tensor>>, axis: i64) -> PyResult<Tensor> {
    let axis = index::axis(axis, rank(&tensors))?;
    joined(&tensors, History::begin(py, "concat", (&tensors, axis))?, |parts| {
        tensor_loader::Tensor::concat(parts, axis)
    })
}

/// The lazy tensors side by side along a new axis at position `axis`.
#[pyfunction]
#[pyo3(signature = (tensors, axis = 0))]
pub(crate) fn stack<'py>(py: Python<'py>, tensors: Vec<Bound<'py, Tensor>>, axis: i64) -> PyResult<Tensor> {
    let axis = index::axis(axis, rank(&tensors) + 1)?;
    joined(&tensors, History::begin(py, "stack", (&tensors, axis))?, |parts| {
        tensor_loader::Tensor::stack(parts, axis)
    })
}

fn rank(tensors: &[Bound<'_, Tensor>]) -> usize {
    tensors.first().map_or(0, |first| first.get().inner.shape().len())
}

fn joined(
    tensors: &[Bound<'_, Tensor>],
    history: History,
    join: impl FnOnce(&[tensor_loader::Tensor]) -> Result<tensor_loader::Tensor>,
) -> PyResult<Tensor> {
    let parts: Vec<_> = tensors.iter().map(|tensor| tensor.get().inner.clone()).collect();
    let is_remote = tensors.iter().any(|tensor| tensor.get().is_remote);
    Ok(Tensor { inner: join(&parts).map_err(exception)?, is_remote, history })
}

/// For each tensor, the position of the first one that it is tied to, which may be its own.
#[pyfunction]
pub(crate) fn ties(tensors: Vec<PyRef<'_, Tensor>>) -> Vec<usize> {
    tensor_loader::ties(tensors.iter().map(|tensor| &tensor.inner))
}

/// For each tensor, whether it holds codes whose scales are not among `tensors`.
#[pyfunction]
pub(crate) fn lack_scales(tensors: Vec<PyRef<'_, Tensor>>) -> Vec<bool> {
    let tensors: Vec<_> = tensors.iter().map(|tensor| tensor.inner.clone()).collect();
    let mut bare = tensor_loader::bare_codes(&tensors).into_iter().peekable();
    tensors.iter().map(|tensor| bare.next_if(|&codes| std::ptr::eq(codes, tensor)).is_some()).collect()
}

/// Whether both have the same type, shape and values. Reads them through a small buffer.
#[pyfunction]
pub(crate) fn are_equal(py: Python<'_>, a: &Tensor, b: &Tensor) -> PyResult<bool> {
    let alone = |tensor: &Tensor| Weights::from_tensors([tensor.inner.with_name(a.inner.name())]);
    interrupt::stoppable(py, |options| {
        Ok(DiffOptions::new().reading(options).diff(&alone(a)?, &alone(b)?)?.is_equal())
    })
}
