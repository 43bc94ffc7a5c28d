//! Memory that has been read, on its way to the array library that will own it.

use std::sync::Arc;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tensor_loader::{DType, OwnedBytes};

/// The row-major elements of one tensor. Rust never looks at them again, so their new owner may write to them.
#[pyclass(frozen, module = "tensor_loader._native")]
pub(crate) struct Block {
    owner: Arc<OwnedBytes>,
    address: usize,
    dtype: DType,
    shape: Vec<usize>,
}

impl Block {
    pub(crate) fn new(tensor: &tensor_loader::Tensor, mut bytes: OwnedBytes) -> Self {
        let address = bytes.as_mut_ptr().expose_provenance();
        Self { owner: Arc::new(bytes), address, dtype: tensor.dtype(), shape: tensor.shape().to_vec() }
    }

    /// `dtype` is as wide as the block's own type.
    pub(crate) fn capsule<'py>(
        &self,
        py: Python<'py>,
        dtype: DLDataType,
        is_versioned: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        if is_versioned {
            self.managed::<DLManagedTensorVersioned>(dtype)?.into_pyobject(py)
        } else {
            self.managed::<DLManagedTensor>(dtype)?.into_pyobject(py)
        }
    }

    #[allow(unsafe_code)]
    fn managed<M: ManagedTensorBase>(&self, dtype: DLDataType) -> PyResult<Managed<M>> {
        let layout = Dynamic::compact(&*self.shape).prepare_as::<M>();
        let mut tensor =
            layout.map_err(|error| PyBufferError::new_err(error.to_string()))?.initialize(self.owner.clone());
        tensor
            .set_data(std::ptr::with_exposed_provenance_mut(self.address))
            .set_dtype(dtype)
            .set_device(DLDevice::CPU);
        // SAFETY: the address is that of writable bytes, as many as the shape and type say, which the context
        // keeps alive and in place. They were read for this consumer alone.
        Ok(unsafe {
            tensor.set_flags_unchecked(DlpackFlags::IS_COPIED);
            tensor.finish()
        })
    }
}

#[pymethods]
impl Block {
    /// The name of its elements' type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    /// A DLPack capsule of its own type, or of integers that are as wide, for a type that must be set afterwards.
    fn dlpack<'py>(&self, py: Python<'py>, as_integers: bool) -> PyResult<Bound<'py, PyAny>> {
        let integers =
            || DLDataType { code: DLDataTypeCode::INT, bits: 8 * self.dtype.size() as u8, lanes: 1 };
        self.capsule(py, if as_integers { integers() } else { dlpack_type(self.dtype)? }, false)
    }

    /// A NumPy array over this memory.
    pub(crate) fn numpy<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let numpy = py.import(intern!(py, "numpy"))?;
        let dtype = numpy_type(&numpy, this.get().dtype)?;
        numpy.call_method1(intern!(py, "asarray"), (this,))?.call_method1(intern!(py, "view"), (dtype,))
    }

    /// The elements have no type here, since this protocol cannot name those that NumPy itself lacks.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        let is_read_only = false;
        interface.set_item(intern!(py, "version"), 3)?;
        interface.set_item(intern!(py, "shape"), PyTuple::new(py, &self.shape)?)?;
        interface.set_item(intern!(py, "typestr"), format!("|V{}", self.dtype.size()))?;
        interface.set_item(intern!(py, "data"), (self.address, is_read_only).into_bound_py_any(py)?)?;
        Ok(interface)
    }
}

pub(crate) fn dlpack_type(dtype: DType) -> PyResult<DLDataType> {
    let (code, bits, lanes) =
        dtype.dlpack().ok_or_else(|| PyBufferError::new_err(format!("DLPack has no type {dtype}")))?;
    Ok(DLDataType { code: DLDataTypeCode(code), bits, lanes })
}

fn numpy_type<'py>(numpy: &Bound<'py, PyModule>, dtype: DType) -> PyResult<Bound<'py, PyAny>> {
    let extension = || numpy.py().import("ml_dtypes")?.getattr(dtype.name());
    numpy.call_method1("dtype", (dtype.name(),)).or_else(|_| extension()).map_err(|cause| {
        let error = PyTypeError::new_err(format!(
            "NumPy has no type {dtype}; the package ml_dtypes adds bfloat16 and the 8-bit floats, and `to` casts"
        ));
        error.set_cause(numpy.py(), Some(cause));
        error
    })
}
