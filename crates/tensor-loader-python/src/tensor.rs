//! `tensor_loader.Tensor`, and reading tensors into memory of their own.

use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use tensor_loader::{DType, ReadOptions, Result};

use crate::block::{self, Block};
use crate::error::exception;
use crate::{index, interrupt};

/// Reading this much from a local file is over before anyone could interrupt it, so it starts no thread.
const BRIEF_READ: usize = 4 << 20;

/// DLPack's number for the CPU, and that of the first one.
const CPU: (u32, i32) = (1, 0);

const ALWAYS_A_COPY: &str = "a tensor is read into new memory, so that writing to it cannot change the file";

/// A lazy array. Indexing, `to` and `dequantized` read nothing; leaving through DLPack, `__array__` or
/// `tobytes` runs all the steps in one pass, into new memory.
#[pyclass(frozen, module = "tensor_loader")]
pub(crate) struct Tensor {
    pub(crate) inner: tensor_loader::Tensor,
    pub(crate) is_remote: bool,
}

impl Tensor {
    fn view(&self, view: Result<tensor_loader::Tensor>) -> PyResult<Self> {
        Ok(Self { inner: view.map_err(exception)?, is_remote: self.is_remote })
    }

    fn read(&self, py: Python<'_>) -> PyResult<Block> {
        Ok(read_all(py, &[self])?.remove(0))
    }
}

#[pymethods]
impl Tensor {
    /// The keys that lead to it, joined with dots.
    #[getter]
    fn name(&self) -> &str {
        self.inner.name()
    }

    /// PyTorch's and NumPy's name for the type of its elements, such as `"bfloat16"`.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.inner.dtype().name()
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.inner.shape())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.inner.shape().len()
    }

    /// The size of its elements together.
    #[getter]
    fn nbytes(&self) -> usize {
        self.inner.byte_len()
    }

    /// False for a tensor of PyTorch's `meta` device, which has only a type and a shape.
    #[getter]
    fn has_data(&self) -> bool {
        self.inner.has_data()
    }

    /// Whether its elements are codes that stand for the values of `dequantized()`.
    #[getter]
    fn is_quantized(&self) -> bool {
        self.inner.is_quantized()
    }

    /// How it is quantized, such as `"Q4_K"`. `None` for a plain tensor.
    #[getter]
    fn scheme(&self) -> Option<&str> {
        self.inner.scheme()
    }

    /// The shape of `dequantized()`.
    #[getter]
    fn value_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.inner.value_shape())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.inner)
    }

    fn __len__(&self) -> PyResult<usize> {
        self.inner.shape().first().copied().ok_or_else(|| PyTypeError::new_err("a scalar has no length"))
    }

    fn __getitem__(&self, index: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.view(Ok(index::select(&self.inner, index)?))
    }

    /// The same values in another type, given by name or as PyTorch's or NumPy's. Rounds as PyTorch does.
    ///
    /// Codes do not become floats: ask for `dequantized()` or `codes()` first.
    fn to(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.view(self.inner.cast(parse_dtype(dtype)?))
    }

    /// The real values of a quantized tensor, as float32. Any other tensor stays as it is.
    fn dequantized(&self) -> PyResult<Self> {
        self.view(self.inner.dequantized())
    }

    /// The stored numbers of a quantized tensor, as a plain one. Any other tensor stays as it is.
    fn codes(&self) -> PyResult<Self> {
        self.view(Ok(self.inner.codes()))
    }

    /// The same elements, in row-major order, in another shape.
    fn reshape(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.view(self.inner.reshape(&shape))
    }

    /// The same elements with the axes in this order.
    fn permute(&self, axes: Vec<usize>) -> PyResult<Self> {
        self.view(self.inner.permute(&axes))
    }

    /// The elements as row-major, little-endian bytes.
    fn tobytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        tensor_loader::check_expansion([&self.inner]).map_err(exception)?;
        PyBytes::new_with(py, self.inner.byte_len(), |bytes| {
            interrupt::stoppable(py, |options| options.load_into([(self.inner.clone(), bytes)]))
        })
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err(ALWAYS_A_COPY));
        }
        let array = Block::numpy(&Bound::new(py, self.read(py)?)?)?;
        py.import("numpy")?.call_method1("asarray", (array, dtype))
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyBufferError::new_err(ALWAYS_A_COPY));
        }
        if stream.is_some() || dl_device.is_some_and(|device| device != CPU) {
            return Err(PyBufferError::new_err("a tensor is read on the CPU, which has no streams"));
        }
        let dtype = block::dlpack_type(self.inner.dtype())?;
        let is_versioned = max_version.is_some_and(|(major, _)| major >= 1);
        self.read(py)?.capsule(py, dtype, is_versioned)
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        CPU
    }
}

pub(crate) fn parse_dtype(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    // `numpy.float16` is a class. `torch.float16` and `numpy.dtype("f2")` print their names.
    let text = match dtype.getattr_opt("__name__")? {
        Some(name) => name.cast_into::<PyString>()?,
        None => dtype.str()?,
    };
    text.to_str()?.trim_start_matches("torch.").parse().map_err(exception)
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

/// Reads each tensor into writable memory of its own, on all cores.
#[pyfunction]
pub(crate) fn read(py: Python<'_>, tensors: Vec<Bound<'_, Tensor>>) -> PyResult<Vec<Block>> {
    read_all(py, &tensors.iter().map(Bound::get).collect::<Vec<_>>())
}

fn read_all(py: Python<'_>, tensors: &[&Tensor]) -> PyResult<Vec<Block>> {
    let views = || tensors.iter().map(|tensor| &tensor.inner);
    let is_brief = !tensors.iter().any(|tensor| tensor.is_remote)
        && views().map(|view| view.byte_len()).fold(0, usize::saturating_add) <= BRIEF_READ;
    let work = |options: ReadOptions| options.load_owned(views());
    let loaded = if is_brief {
        py.detach(|| work(ReadOptions::new())).map_err(exception)?
    } else {
        interrupt::stoppable(py, work)?
    };
    Ok(views().zip(loaded).map(|(view, bytes)| Block::new(view, bytes)).collect())
}
