//! Python's basic indexing, as lazy views.

use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use tensor_loader::{Result, Tensor};

use crate::error::exception;

/// `tensor[index]`, for integers, slices, `...` and `None`.
pub(crate) fn select(tensor: &Tensor, index: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let items = index.cast::<PyTuple>().map_or_else(|_| vec![index.clone()], |items| items.iter().collect());
    let ellipses = items.iter().filter(|item| item.is_instance_of::<PyEllipsis>()).count();
    if ellipses > 1 {
        return Err(PyIndexError::new_err("an index can have only one `...`"));
    }
    let lens = tensor.shape();
    let indexed = items.iter().filter(|item| !item.is_none()).count() - ellipses;
    let Some(spare) = lens.len().checked_sub(indexed) else {
        return Err(PyIndexError::new_err(format!("{indexed} indices for a tensor of shape {lens:?}")));
    };

    // The view keeps every axis until the end, when it is given the shape that the index asks for.
    let (mut view, mut shape, mut axis) = (tensor.clone(), Vec::new(), 0);
    for item in &items {
        if item.is_none() {
            shape.push(1);
        } else if item.is_instance_of::<PyEllipsis>() {
            shape.extend(&lens[axis..][..spare]);
            axis += spare;
        } else {
            let picks = if let Ok(slice) = item.cast::<PySlice>() {
                Picks::of_slice(slice, lens[axis]).inspect(|picks| shape.push(picks.count))?
            } else {
                Picks::of_integer(item, lens[axis])?
            };
            view = picks.apply(&view, axis).map_err(exception)?;
            axis += 1;
        }
    }
    shape.extend(&lens[axis..]);
    if shape == view.shape() { Ok(view) } else { view.reshape(&shape).map_err(exception) }
}

/// Evenly spaced positions along one axis.
struct Picks {
    start: usize,
    step: usize,
    count: usize,
}

impl Picks {
    fn of_slice(slice: &Bound<'_, PySlice>, len: usize) -> PyResult<Self> {
        let range = slice.indices(len.try_into()?)?;
        let step = range.step.try_into().map_err(|_| PyValueError::new_err("a step must be positive"))?;
        Ok(Self { start: range.start.try_into()?, step, count: range.slicelength })
    }

    fn of_integer(item: &Bound<'_, PyAny>, len: usize) -> PyResult<Self> {
        // To NumPy and PyTorch, a bool is a mask.
        let Some(index) = item.extract::<i128>().ok().filter(|_| !item.is_instance_of::<PyBool>()) else {
            let given = item.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "an index is an integer, a slice, `...` or None, not {given}"
            )));
        };
        match usize::try_from(if index < 0 { index + len as i128 } else { index }) {
            Ok(start) if start < len => Ok(Self { start, step: 1, count: 1 }),
            _ => Err(PyIndexError::new_err(format!("index {index} is outside an axis of length {len}"))),
        }
    }

    fn apply(&self, tensor: &Tensor, axis: usize) -> Result<Tensor> {
        let &Self { start, step, count } = self;
        if step == 1 || count <= 1 {
            return tensor.narrow(axis, start..start + count);
        }
        // Each pick but the last begins a whole group of `step` positions.
        let last = start + (count - 1) * step;
        let with_axis =
            |lens: &[usize]| [&tensor.shape()[..axis], lens, &tensor.shape()[axis + 1..]].concat();
        let groups = tensor.narrow(axis, start..last)?.reshape(&with_axis(&[count - 1, step]))?;
        let firsts = groups.narrow(axis + 1, ..1)?.reshape(&with_axis(&[count - 1]))?;
        Tensor::concat(&[firsts, tensor.narrow(axis, last..=last)?], axis)
    }
}
