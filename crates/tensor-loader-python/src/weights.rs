//! `tensor_loader.Weights` as a mapping. Its steps, measures and saving have modules of their own.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyIterator, PyList, PyTuple};

use crate::error::key_error;
use crate::history::History;
use crate::notice::Notice;
use crate::tensor::Tensor;
use crate::{interrupt, package, value};

/// An opened file or folder: a lazy, read-only mapping from names to tensors, in file order.
#[pyclass(frozen, mapping, weakref, module = "tensor_loader")]
pub(crate) struct Weights {
    pub(crate) inner: tensor_loader::Weights,
    pub(crate) is_remote: bool,
    /// Whether a step warns of its notices.
    pub(crate) warns: bool,
    pub(crate) history: History,
}

impl Weights {
    /// One of its tensors. Those that are pickled together then open their file once.
    pub(crate) fn tensor(this: &Bound<'_, Self>, inner: tensor_loader::Tensor) -> PyResult<Tensor> {
        let history = History::of(this.as_any(), "__getitem__", (inner.name(),))?;
        Ok(Tensor { inner, is_remote: this.get().is_remote, history })
    }

    fn find(&self, name: &Bound<'_, PyAny>) -> Option<tensor_loader::Tensor> {
        self.inner.get(name.extract().ok()?)
    }
}

/// The same weights, whose steps give no warning: for a caller that tries several, and reports on one.
#[pyfunction]
pub(crate) fn silenced(weights: &Weights) -> Weights {
    Weights { inner: weights.inner.clone(), warns: false, history: weights.history.clone(), ..*weights }
}

#[pymethods]
impl Weights {
    fn __len__(&self) -> usize {
        self.inner.len()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.inner.names())?.try_iter()
    }

    fn __contains__(&self, name: &Bound<'_, PyAny>) -> bool {
        self.find(name).is_some()
    }

    fn __getitem__(this: &Bound<'_, Self>, name: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        let name = name.extract().map_err(|_| PyKeyError::new_err((name.clone().unbind(),)))?;
        Self::tensor(this, this.get().inner.tensor(name).map_err(key_error)?)
    }

    fn __repr__(&self) -> String {
        format!("<Weights: {}, {} tensors>", self.inner.format(), self.inner.len())
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        package::item(this.py(), "_notebook", "table")?.call1((this,))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.history.reduce(py)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// Closes nothing: a file stays open for as long as any of its lazy tensors lives.
    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyAny>) {}

    /// The tensor with this name, or `default`.
    #[pyo3(signature = (name, default = None, /))]
    fn get(
        this: &Bound<'_, Self>,
        name: &Bound<'_, PyAny>,
        default: Option<Py<PyAny>>,
    ) -> PyResult<Option<Py<PyAny>>> {
        let Some(tensor) = this.get().find(name) else { return Ok(default) };
        Self::tensor(this, tensor)?.into_py_any(name.py()).map(Some)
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
            metadata.set_item(name, value::to_python(py, value)?)?;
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
}
