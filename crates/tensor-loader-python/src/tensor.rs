//! `tensor_loader.Tensor`, and reading tensors into memory of their own.

use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use tensor_loader::{ReadOptions, Result};

use crate::block::{self, Block};
use crate::error::exception;
use crate::history::History;
use crate::index::{self, Selection};
use crate::{dtype, interrupt};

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
    pub(crate) history: History,
}

impl Tensor {
    /// One that cannot be pickled.
    pub(crate) fn loose(inner: tensor_loader::Tensor, is_remote: bool) -> Self {
        Self { inner, is_remote, history: History::default() }
    }

    /// `view` is the result of the Python method `method`.
    pub(crate) fn step<'py>(
        &self,
        py: Python<'py>,
        (method, arguments): (&str, impl IntoPyObject<'py>),
        view: Result<tensor_loader::Tensor>,
    ) -> PyResult<Self> {
        let view = Self::loose(view.map_err(exception)?, self.is_remote);
        Ok(Self { history: self.history.then(py, method, arguments)?, ..view })
    }

    fn axis(&self, axis: i64) -> PyResult<usize> {
        index::axis(axis, self.inner.shape().len())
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

    /// The name of its elements' type, such as `"bfloat16"`, which also equals that type of PyTorch or NumPy.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        dtype::to_python(py, self.inner.dtype())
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

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.history.reduce(py)
    }

    fn __getitem__(&self, index: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, selection) = (index.py(), Selection::new(index)?);
        self.step(py, ("__getitem__", (selection.to_python(py)?,)), Ok(selection.apply(&self.inner)?))
    }

    /// The same values in another type, given by name or as PyTorch's or NumPy's. Rounds as PyTorch does.
    ///
    /// Codes do not become floats: ask for `dequantized()` or `codes()` first.
    fn to(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, dtype) = (dtype.py(), dtype::parse_choice(dtype)?);
        let cast = dtype.map_or_else(|| Ok(self.inner.clone()), |dtype| self.inner.cast(dtype));
        self.step(py, ("to", (dtype::choice_name(dtype),)), cast)
    }

    /// The real values of a quantized tensor, as float32. Any other tensor stays as it is.
    fn dequantized(&self, py: Python<'_>) -> PyResult<Self> {
        self.step(py, ("dequantized", ()), self.inner.dequantized())
    }

    /// The stored numbers of a quantized tensor, as a plain one. Any other tensor stays as it is.
    fn codes(&self, py: Python<'_>) -> PyResult<Self> {
        self.step(py, ("codes", ()), Ok(self.inner.codes()))
    }

    /// The same elements, in row-major order, in another shape. One length may be -1.
    #[pyo3(signature = (*lens, shape = None))]
    fn reshape(&self, lens: &Bound<'_, PyTuple>, shape: Option<Vec<i64>>) -> PyResult<Self> {
        let shape = index::shape(&index::integers(lens, shape)?, self.inner.len())?;
        self.step(lens.py(), ("reshape", (&shape,)), self.inner.reshape(&shape))
    }

    /// The same elements with the axes in this order.
    #[pyo3(signature = (*order, axes = None))]
    fn permute(&self, order: &Bound<'_, PyTuple>, axes: Option<Vec<i64>>) -> PyResult<Self> {
        let axes = index::integers(order, axes)?.into_iter().map(|axis| self.axis(axis));
        let axes = axes.collect::<PyResult<Vec<_>>>()?;
        self.step(order.py(), ("permute", (&axes,)), self.inner.permute(&axes))
    }

    /// The same elements with two axes swapped.
    fn transpose(&self, py: Python<'_>, first: i64, second: i64) -> PyResult<Self> {
        self.step(
            py,
            ("transpose", (first, second)),
            self.inner.transpose(self.axis(first)?, self.axis(second)?),
        )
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

    /// Without this, JAX takes whatever has a `dtype` for an array of NumPy.
    fn __jax_array__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("jax.numpy")?.call_method1("asarray", (self.__array__(py, None, None)?,))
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
