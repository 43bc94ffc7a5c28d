//! The storages of a checkpoint, on their way to PyTorch.

use dlpark::ffi::{DLDevice, DLManagedTensor};
use dlpark::metadata::Dynamic;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use tensor_loader::{DType, OwnedBytes, Tensor};

use crate::block::dlpack_type;
use crate::interrupt;

/// An optimizer's step counts stay on the host when all else has moved to a device.
const LARGEST_COUNTER: usize = 16;

/// Neighbours share an allocation, so counters are read side by side. Among the others they would keep all alive.
pub(super) fn read(py: Python<'_>, tensors: &[Tensor]) -> PyResult<Vec<OwnedBytes>> {
    let is_counter = |tensor: &&Tensor| tensor.byte_len() <= LARGEST_COUNTER;
    let (mut order, others): (Vec<_>, Vec<_>) = tensors.iter().partition(is_counter);
    let counted = order.len();
    order.extend(others);
    let mut counters = interrupt::stoppable(py, |options| options.load_owned(order))?;
    let (mut others, mut counters) = (counters.split_off(counted).into_iter(), counters.into_iter());
    let next = |tensor| if is_counter(&tensor) { counters.next() } else { others.next() };
    Ok(tensors.iter().filter_map(next).collect())
}

/// Whether a view that starts with `bytes` ends with them too.
pub(super) fn spans(bytes: &[u8], dtype: DType, shape: &[usize], strides: &[usize]) -> bool {
    let step = |last: usize, (len, stride): (&usize, &usize)| {
        last.checked_add(len.checked_sub(1)?.checked_mul(*stride)?)
    };
    let last = shape.iter().zip(strides).try_fold(0, step);
    last.and_then(|last| last.checked_add(1)?.checked_mul(dtype.size())) == Some(bytes.len())
}

/// Gives `bytes` away as one tensor, which [`spans`] them.
#[allow(unsafe_code)]
pub(super) fn capsule<'py>(
    py: Python<'py>,
    mut bytes: OwnedBytes,
    dtype: DType,
    shape: &[usize],
    strides: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    if !spans(&bytes, dtype, shape, strides) {
        return Err(PyBufferError::new_err("the tensor does not span its storage"));
    }
    let (dtype, address) = (dlpack_type(dtype)?, bytes.as_mut_ptr());
    let layout = Dynamic::new(shape, strides).prepare_as::<DLManagedTensor>();
    let mut tensor =
        layout.map_err(|error| PyBufferError::new_err(error.to_string()))?.initialize(Box::new(bytes));
    tensor.set_data(address.cast()).set_dtype(dtype).set_device(DLDevice::CPU);
    // SAFETY: the view lies within the bytes, which the context keeps alive and in place, and nothing else uses.
    unsafe { tensor.finish() }.into_pyobject(py)
}

/// `None` if there are no bytes.
pub(super) fn flat_capsule(py: Python<'_>, bytes: OwnedBytes) -> PyResult<Option<Bound<'_, PyAny>>> {
    let len = bytes.len();
    (len > 0).then(|| capsule(py, bytes, DType::UInt8, &[len], &[1])).transpose()
}
