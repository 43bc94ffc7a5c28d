//! Python's indices, shapes and axes, as the library's.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyList, PyRange, PySlice, PyTuple};
use tensor_loader::{ErrorKind, Index, Tensor};

use crate::error::exception;

const WHOLE_AXIS: Index = Index::Slice { start: None, end: None, step: 1 };

/// What stands between the brackets of `tensor[…]`.
pub(crate) struct Selection {
    indices: Vec<Index>,
    /// A list of positions, and its place among `indices`, where the whole axis stands in for it.
    listed: Option<(usize, Vec<i64>)>,
}

impl Selection {
    pub(crate) fn new(index: &Bound<'_, PyAny>) -> PyResult<Self> {
        let items =
            index.cast::<PyTuple>().map_or_else(|_| vec![index.clone()], |items| items.iter().collect());
        let (mut indices, mut lists) = (Vec::new(), Vec::new());
        for item in items {
            let item = without_array(item)?;
            if item.is_instance_of::<PyList>() || item.is_instance_of::<PyRange>() {
                let positions = item.try_iter()?.map(|each| position(&without_array(each?)?));
                lists.push((indices.len(), positions.collect::<PyResult<_>>()?));
                indices.push(WHOLE_AXIS);
            } else {
                indices.push(basic(&item)?);
            }
        }
        // NumPy and PyTorch pair several lists up, and differ on where the axis goes beside an integer.
        let has_integer = indices.iter().any(|index| matches!(index, Index::At(_)));
        if !lists.is_empty() && lists.len() + usize::from(has_integer) > 1 {
            return Err(PyTypeError::new_err("a list of positions goes only with slices, `...` and None"));
        }
        Ok(Self { indices, listed: lists.pop() })
    }

    pub(crate) fn apply(&self, tensor: &Tensor) -> PyResult<Tensor> {
        let selected = tensor.index(&self.indices).and_then(|part| {
            let Some((place, positions)) = &self.listed else { return Ok(part) };
            // Each index but `...` gives one axis.
            let is_from_end = self.indices[..*place].contains(&Index::Ellipsis);
            let axis = if is_from_end { part.shape().len() - (self.indices.len() - place) } else { *place };
            part.take(axis, positions)
        });
        selected.map_err(|error| match error.kind() {
            ErrorKind::NotFound => PyIndexError::new_err(error.to_string()),
            _ => exception(error),
        })
    }

    /// The same index, of values that nobody can change.
    pub(crate) fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let items = self.indices.iter().enumerate().map(|(at, &index)| match (index, &self.listed) {
            (_, Some((place, positions))) if *place == at => positions.into_bound_py_any(py),
            (Index::At(position), _) => position.into_bound_py_any(py),
            (Index::Slice { start, end, step }, _) => py.get_type::<PySlice>().call1((start, end, step)),
            (Index::Ellipsis, _) => Ok(py.Ellipsis().into_bound(py)),
            _ => Ok(py.None().into_bound(py)),
        });
        PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)
    }
}

/// An array as a list, or as a number if it has no axes. A tensor of one element would otherwise pass for an
/// integer, and lose its axis.
fn without_array(item: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    let Some(to_list) = item.getattr_opt("tolist")? else { return Ok(item) };
    let is_old_mask = item.getattr_opt("dtype")?.is_some_and(|dtype| dtype.to_string() == "torch.uint8");
    if is_old_mask {
        Err(PyTypeError::new_err("to PyTorch a tensor of uint8 is a mask"))
    } else {
        to_list.call0()
    }
}

/// No axis is as long as the clamped value.
fn clamped(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn basic(item: &Bound<'_, PyAny>) -> PyResult<Index> {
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
    position(item).map(Index::At)
}

fn position(item: &Bound<'_, PyAny>) -> PyResult<i64> {
    // To NumPy and PyTorch, a bool is a mask.
    match item.extract().ok().filter(|_| !item.is_instance_of::<PyBool>()) {
        Some(at) => Ok(clamped(at)),
        None => Err(PyTypeError::new_err(format!(
            "an index is an integer, a flat list of those, a slice, `...` or None, not {}",
            item.get_type().name()?
        ))),
    }
}

/// Integers that are given one by one, or as one sequence, or else under a keyword.
pub(crate) fn integers(arguments: &Bound<'_, PyTuple>, keyword: Option<Vec<i64>>) -> PyResult<Vec<i64>> {
    match (arguments.len(), keyword) {
        (0, Some(integers)) => Ok(integers),
        (_, Some(_)) => Err(PyTypeError::new_err("an argument is given both by position and by name")),
        (1, None) => arguments.extract().or_else(|_| arguments.get_item(0)?.extract()),
        (_, None) => arguments.extract(),
    }
}

/// `lens` for `count` elements, where one may be -1 for what the others leave.
pub(crate) fn shape(lens: &[i64], count: usize) -> PyResult<Vec<usize>> {
    let known = lens.iter().filter(|&&len| len != -1).map(|&len| usize::try_from(len).ok());
    let product = known.clone().try_fold(1usize, |product, len| product.checked_mul(len?));
    let rest = product
        .filter(|&product| known.count() + 1 == lens.len() && product > 0 && count.is_multiple_of(product))
        .map(|product| count / product);
    let shape = lens.iter().map(|&len| usize::try_from(len).ok().or(rest)).collect::<Option<_>>();
    shape.ok_or_else(|| PyValueError::new_err(format!("{count} elements cannot have the shape {lens:?}")))
}

/// A negative axis counts from the last of `rank`.
pub(crate) fn axis(axis: i64, rank: usize) -> PyResult<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis })
        .map_err(|_| PyValueError::new_err(format!("there is no axis {axis} among {rank}")))
}
