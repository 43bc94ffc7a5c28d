//! `tensor_loader.Weights`.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyInt, PyIterator, PyList, PyMapping};
use tensor_loader::{ErrorKind, Result, Value};

use crate::error::{exception, key_error};
use crate::interrupt;
use crate::notice::{self, Notice};
use crate::tensor::{Tensor, parse_dtype};

/// An opened file or folder: a lazy, read-only mapping from names to tensors, in file order.
#[pyclass(frozen, mapping, weakref, module = "tensor_loader")]
pub(crate) struct Weights {
    pub(crate) inner: tensor_loader::Weights,
    pub(crate) is_remote: bool,
    /// Whether a step warns of its notices.
    pub(crate) warns: bool,
}

impl Weights {
    fn tensor(&self, inner: tensor_loader::Tensor) -> Tensor {
        Tensor { inner, is_remote: self.is_remote }
    }

    fn find(&self, name: &Bound<'_, PyAny>) -> Option<Tensor> {
        self.inner.get(name.extract().ok()?).map(|tensor| self.tensor(tensor))
    }

    /// Deriving may read settings from the files beside the weights.
    fn derive(
        &self,
        py: Python<'_>,
        derive: impl FnOnce(&tensor_loader::Weights) -> Result<tensor_loader::Weights> + Send + 'static,
    ) -> PyResult<Self> {
        let whole = self.inner.clone();
        self.followed_by(py, interrupt::abandonable(py, move || derive(&whole))?)
    }

    fn followed_by(&self, py: Python<'_>, inner: tensor_loader::Weights) -> PyResult<Self> {
        if self.warns {
            notice::warn(py, inner.notices(), self.inner.notices())?;
        }
        Ok(Self { inner, ..*self })
    }
}

/// The same weights, whose steps give no warning: for a caller that tries several, and reports on one.
#[pyfunction]
pub(crate) fn silenced(weights: &Weights) -> Weights {
    Weights { inner: weights.inner.clone(), warns: false, ..*weights }
}

#[pymethods]
impl Weights {
    /// A model of loose tensors, under their keys in `tensors`.
    #[staticmethod]
    fn from_tensors(tensors: &Bound<'_, PyMapping>) -> PyResult<Self> {
        let tensors: Vec<(String, PyRef<'_, Tensor>)> = tensors.items()?.extract()?;
        let named = tensors.iter().map(|(name, tensor)| tensor.inner.with_name(name));
        let inner = tensor_loader::Weights::from_tensors(named).map_err(exception)?;
        Ok(Self { inner, is_remote: tensors.iter().any(|(_, tensor)| tensor.is_remote), warns: true })
    }

    fn __len__(&self) -> usize {
        self.inner.len()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.inner.names())?.try_iter()
    }

    fn __contains__(&self, name: &Bound<'_, PyAny>) -> bool {
        self.find(name).is_some()
    }

    fn __getitem__(&self, name: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        let name = name.extract().map_err(|_| PyKeyError::new_err((name.clone().unbind(),)))?;
        self.inner.tensor(name).map(|tensor| self.tensor(tensor)).map_err(key_error)
    }

    fn __repr__(&self) -> String {
        format!("<Weights: {}, {} tensors>", self.inner.format(), self.inner.len())
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// Closes nothing: a file stays open for as long as any of its lazy tensors lives.
    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyAny>) {}

    /// The tensor with this name, or `default`.
    #[pyo3(signature = (name, default = None, /))]
    fn get(&self, name: &Bound<'_, PyAny>, default: Option<Py<PyAny>>) -> PyResult<Option<Py<PyAny>>> {
        self.find(name).map_or(Ok(default), |tensor| tensor.into_py_any(name.py()).map(Some))
    }

    /// A view of the names.
    fn keys<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("collections.abc")?.call_method1("KeysView", (this,))
    }

    /// A view of the tensors.
    fn values<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("collections.abc")?.call_method1("ValuesView", (this,))
    }

    /// A view of the names with their tensors.
    fn items<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("collections.abc")?.call_method1("ItemsView", (this,))
    }

    /// What the input turned out to be, such as `"pytorch"`.
    #[getter]
    fn format(&self) -> &'static str {
        self.inner.format().name()
    }

    /// Numbers, strings and lists of them, such as an epoch or a learning rate.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let metadata = PyDict::new(py);
        for (name, value) in self.inner.metadata() {
            metadata.set_item(name, to_python(py, value)?)?;
        }
        Ok(metadata)
    }

    /// The name of each pickled object's class. The root's key is empty.
    #[getter]
    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.inner.classes().into_py_dict(py)
    }

    /// Whatever holds data but could not be given as a tensor, with the reason. Nothing else is left out.
    #[getter]
    fn skipped<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.inner.skipped().iter().map(|skipped| (skipped.name(), skipped.reason())).into_py_dict(py)
    }

    /// The names of the other files in the archive or folder, such as a configuration or a tokenizer.
    #[getter]
    fn files(&self) -> Vec<&str> {
        self.inner.files().iter().map(|(name, _)| name).collect()
    }

    /// If this is only one rank's file of a split checkpoint, a sentence that says so and names the folder.
    #[getter]
    fn part_of(&self) -> Option<String> {
        self.inner.part_of().map(ToString::to_string)
    }

    /// What opening and each step since have left out or changed, in their order.
    #[getter]
    fn notices(&self) -> Vec<Notice> {
        self.inner.notices().iter().cloned().map(Notice).collect()
    }

    /// The contents of one of `files`.
    fn read_file<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyBytes>> {
        let file =
            self.inner.files().get(name).cloned().ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
        let contents = interrupt::abandonable(py, move || file.read())?;
        Ok(PyBytes::new(py, &contents))
    }

    /// What lies under `prefix`, named without it.
    fn subtree(&self, py: Python<'_>, prefix: &str) -> PyResult<Self> {
        let inner = self.inner.subtree(prefix).map_err(|error| match error.kind() {
            ErrorKind::NotFound => key_error(error),
            _ => exception(error),
        })?;
        self.followed_by(py, inner)
    }

    /// The model's weights, under the names that PyTorch's `state_dict()` would give them.
    fn state_dict(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, tensor_loader::Weights::state_dict)
    }

    /// The tensors and skipped entries whose names `keeps`.
    fn filtered(&self, keeps: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut failure = Ok(());
        let kept = self.inner.filtered(|name| {
            unless_failed(&mut failure, || keeps.call1((name,))?.is_truthy()).unwrap_or(true)
        });
        failure?;
        self.followed_by(keeps.py(), kept.map_err(exception)?)
    }

    /// The same model with each tensor under the name that `rename` gives it.
    fn renamed(&self, rename: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut failure = Ok(());
        let renamed = self.inner.renamed(|name| {
            unless_failed(&mut failure, || rename.call1((name,))?.extract())
                .unwrap_or_else(|| name.to_owned())
        });
        failure?;
        self.followed_by(rename.py(), renamed.map_err(exception)?)
    }

    /// The same model with the names and shapes of `"transformers"`, which are those of its `state_dict()`, or
    /// of `"hub"`, which are those that `save_pretrained` writes.
    fn in_layout(&self, py: Python<'_>, layout: &str) -> PyResult<Self> {
        let layout = layout.parse().map_err(exception)?;
        self.derive(py, move |model| model.in_layout(layout))
    }

    /// The same model with its floats in `dtype`. Integers, codes and scales stay as they are, and so does what
    /// the architecture keeps in float32.
    fn cast(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, dtype) = (dtype.py(), parse_dtype(dtype)?);
        self.derive(py, move |model| model.cast(dtype))
    }

    /// These weights with each quantized layer as one float32 tensor.
    fn dequantized(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, tensor_loader::Weights::dequantized)
    }

    /// These weights with a LoRA adapter merged in as they are read.
    fn with_lora(&self, py: Python<'_>, adapter: &Self) -> PyResult<Self> {
        let (is_remote, adapter) = (self.is_remote || adapter.is_remote, adapter.inner.clone());
        Ok(Self { is_remote, ..self.derive(py, move |base| base.with_lora(&adapter))? })
    }
}

/// Calls Python from a step, which takes no errors: the first is kept in `failure`, and ends the calls.
fn unless_failed<T>(failure: &mut PyResult<()>, call: impl FnOnce() -> PyResult<T>) -> Option<T> {
    failure.as_ref().ok()?;
    call().map_err(|error| *failure = Err(error)).ok()
}

fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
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
