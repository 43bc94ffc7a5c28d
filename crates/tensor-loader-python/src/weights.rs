//! `tensor_loader.Weights`.

use std::ffi::OsString;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyIterator, PyList, PyMapping, PyTuple};
use tensor_loader::{ErrorKind, Merge, Result, SaveOptions};

use crate::answers::Answers;
use crate::error::{exception, key_error};
use crate::history::History;
use crate::notice::{self, Notice};
use crate::tensor::Tensor;
use crate::{dtype, interrupt, measure, package, save, value};

/// An opened file or folder: a lazy, read-only mapping from names to tensors, in file order.
#[pyclass(frozen, mapping, weakref, module = "tensor_loader")]
pub(crate) struct Weights {
    pub(crate) inner: tensor_loader::Weights,
    pub(crate) is_remote: bool,
    /// Whether a step warns of its notices.
    pub(crate) warns: bool,
    pub(crate) history: History,
}

/// The name of a Python method, and arguments with which it gives the same again.
type Call<Arguments> = (&'static str, Arguments);

impl Weights {
    /// One of its tensors. Those that are pickled together then open their file once.
    pub(crate) fn tensor(this: &Bound<'_, Self>, inner: tensor_loader::Tensor) -> PyResult<Tensor> {
        let history = History::of(this.as_any(), "__getitem__", (inner.name(),))?;
        Ok(Tensor { inner, is_remote: this.get().is_remote, history })
    }

    fn find(&self, name: &Bound<'_, PyAny>) -> Option<tensor_loader::Tensor> {
        self.inner.get(name.extract().ok()?)
    }

    /// Deriving may read settings from the files beside the weights.
    fn derive<'py>(
        &self,
        py: Python<'py>,
        call: Call<impl IntoPyObject<'py>>,
        derive: impl FnOnce(&tensor_loader::Weights) -> Result<tensor_loader::Weights> + Send + 'static,
    ) -> PyResult<Self> {
        let whole = self.inner.clone();
        self.followed_by(py, call, interrupt::abandonable(py, move || derive(&whole))?)
    }

    fn followed_by<'py>(
        &self,
        py: Python<'py>,
        (method, arguments): Call<impl IntoPyObject<'py>>,
        inner: tensor_loader::Weights,
    ) -> PyResult<Self> {
        if self.warns {
            notice::warn(py, inner.notices(), self.inner.notices())?;
        }
        Ok(Self { inner, history: self.history.then(py, method, arguments)?, ..*self })
    }

    /// For a step that asks `function` about each name.
    fn asking(
        &self,
        method: &'static str,
        function: &Bound<'_, PyAny>,
        step: impl FnOnce(&mut Answers<'_>) -> Result<tensor_loader::Weights>,
    ) -> PyResult<Self> {
        let mut answers = Answers::of(function);
        let stepped = step(&mut answers);
        self.followed_by(function.py(), (method, (answers.finish()?,)), stepped.map_err(exception)?)
    }

    /// The second input of a step. A path is opened with the options that this one was.
    fn beside<'py>(&self, source: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let py = source.py();
        Ok(package::item(py, "_sources", "beside")?.call1((self.history.tuple(py), source))?.cast_into()?)
    }

    fn or_remote(self, is_remote: bool) -> Self {
        Self { is_remote: self.is_remote || is_remote, ..self }
    }
}

/// The same weights, whose steps give no warning: for a caller that tries several, and reports on one.
#[pyfunction]
pub(crate) fn silenced(weights: &Weights) -> Weights {
    Weights { inner: weights.inner.clone(), warns: false, history: weights.history.clone(), ..*weights }
}

/// Each array of `tensors` as a lazy tensor, in a dict of our own.
fn lent<'py>(
    tensors: &Bound<'py, PyMapping>,
) -> PyResult<(Bound<'py, PyDict>, Vec<tensor_loader::Tensor>, bool)> {
    let lazy =
        package::item(tensors.py(), "_lending", "all_lent")?.call1((tensors,))?.cast_into::<PyDict>()?;
    let pairs: Vec<(String, PyRef<'_, Tensor>)> = lazy.items().extract()?;
    let named = pairs.iter().map(|(name, tensor)| tensor.inner.with_name(name)).collect();
    Ok((lazy, named, pairs.iter().any(|(_, tensor)| tensor.is_remote)))
}

#[pymethods]
impl Weights {
    /// A model of loose tensors, lazy or of any library, under their keys in `tensors`. None is copied.
    #[staticmethod]
    fn from_tensors(tensors: &Bound<'_, PyMapping>) -> PyResult<Self> {
        let (lazy, named, is_remote) = lent(tensors)?;
        let inner = tensor_loader::Weights::from_tensors(named).map_err(exception)?;
        Ok(Self {
            inner,
            is_remote,
            warns: true,
            history: History::begin(tensors.py(), "from_tensors", (lazy,))?,
        })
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

    /// Its parameters and bytes, and its tensors in natural order with repeated layers folded. Reads no values.
    fn inventory<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        measure::inventory(py, &self.inner)
    }

    /// The `Statistics` of each tensor that has data and numbers, from one pass.
    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = measure::statistics(py, &self.inner.tensors().collect::<Vec<_>>())?;
        self.inner.names().zip(all).filter_map(|(name, found)| Some((name, found?))).into_py_dict(py)
    }

    /// What lies under `prefix`, named without it.
    fn subtree(&self, py: Python<'_>, prefix: &str) -> PyResult<Self> {
        let inner = self.inner.subtree(prefix).map_err(|error| match error.kind() {
            ErrorKind::NotFound => key_error(error),
            _ => exception(error),
        })?;
        self.followed_by(py, ("subtree", (prefix,)), inner)
    }

    /// The model's weights, under the names that PyTorch's `state_dict()` would give them.
    fn state_dict(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, ("state_dict", ()), tensor_loader::Weights::state_dict)
    }

    /// What saving into a folder takes: the state dict, unless this is one already or is a pipeline.
    fn served(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, ("served", ()), tensor_loader::Weights::served)
    }

    /// The tensors and skipped entries whose names `keeps`.
    fn filtered(&self, keeps: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.asking("filtered", keeps, |answers| self.inner.filtered(|name| answers.keeps(name)))
    }

    /// The same model with only the metadata whose names `keeps`.
    fn filtered_metadata(&self, keeps: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.asking("filtered_metadata", keeps, |answers| {
            Ok(self.inner.filtered_metadata(|name| answers.keeps(name)))
        })
    }

    /// The same model with only the side files whose names `keeps`.
    fn filtered_files(&self, keeps: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.asking("filtered_files", keeps, |answers| {
            Ok(self.inner.filtered_files(|name| answers.keeps(name)))
        })
    }

    /// The same model with each tensor under the name that `rename` gives it.
    fn renamed(&self, rename: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.asking("renamed", rename, |answers| self.inner.renamed(|name| answers.new_name(name)))
    }

    /// The same model with each of `tensors`, lazy or of any library, in the place of its namesake or else added.
    fn with_tensors(&self, tensors: &Bound<'_, PyMapping>) -> PyResult<Self> {
        let (lazy, named, is_remote) = lent(tensors)?;
        let joined =
            self.derive(tensors.py(), ("with_tensors", (lazy,)), |model| model.with_tensors(named))?;
        Ok(joined.or_remote(is_remote))
    }

    /// The same model with the names and shapes of `"transformers"`, which are those of its `state_dict()`, or
    /// of `"hub"`, which are those that `save_pretrained` writes. `config` is the text of a `config.json`, for a
    /// file that has none beside it.
    #[pyo3(signature = (layout, config = None))]
    fn in_layout(&self, py: Python<'_>, layout: &str, config: Option<String>) -> PyResult<Self> {
        let (call, layout) = (("in_layout", (layout, config.clone())), layout.parse().map_err(exception)?);
        self.derive(py, call, move |model| match config {
            Some(config) => model.in_layout_for(layout, &config),
            None => model.in_layout(layout),
        })
    }

    /// The same model with its floats in `dtype`. Integers, codes and scales stay as they are, and so does what
    /// the architecture keeps in float32. `"auto"` is the type that its configuration names, if any.
    fn cast(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, chosen) = (dtype.py(), dtype::parse_choice(dtype)?);
        self.derive(py, ("cast", (dtype::choice_name(chosen),)), move |model| {
            let dtype = if chosen.is_some() { chosen } else { model.declared_dtype()? };
            dtype.map_or_else(|| Ok(model.clone()), |dtype| model.cast(dtype))
        })
    }

    /// These weights with each quantized layer as one float32 tensor.
    fn dequantized(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, ("dequantized", ()), tensor_loader::Weights::dequantized)
    }

    /// These weights with `weight` times the change of a LoRA adapter merged in as they are read.
    #[pyo3(signature = (adapter, weight = 1.0))]
    fn with_lora(&self, adapter: &Bound<'_, PyAny>, weight: f64) -> PyResult<Self> {
        let adapter = self.beside(adapter)?;
        let merge = Merge::new(&self.inner).lora(&adapter.get().inner, weight);
        let merged =
            self.derive(adapter.py(), ("with_lora", (&adapter, weight)), move |_| merge.weights())?;
        Ok(merged.or_remote(adapter.get().is_remote))
    }

    /// The mean of these weights and of `others`, in which these count 1. So does each of the others, unless
    /// `weights` has a number for each.
    #[pyo3(signature = (*others, weights = None))]
    fn average(&self, others: &Bound<'_, PyTuple>, weights: Option<Vec<f64>>) -> PyResult<Self> {
        let (py, weights) = (others.py(), weights.unwrap_or_else(|| vec![1.0; others.len()]));
        if weights.len() != others.len() {
            let counts = format!("{} other checkpoints have {} weights", others.len(), weights.len());
            return Err(PyValueError::new_err(format!("{counts}; the first checkpoint always counts 1")));
        }
        let others = others.iter().map(|other| self.beside(&other)).collect::<PyResult<Vec<_>>>()?;
        let add = |merge: Merge, (other, &weight): (&Bound<'_, Self>, &f64)| {
            merge.average(&other.get().inner, weight)
        };
        let merge = others.iter().zip(&weights).fold(Merge::new(&self.inner), add);
        let mean = self.derive(py, ("average", (&others, weights)), move |_| merge.weights())?;
        Ok(mean.or_remote(others.iter().any(|other| other.get().is_remote)))
    }

    /// Writes the model, as `tensor_loader.save` describes, and gives the files that were written.
    #[pyo3(signature = (
        path, metadata = None, *, format = None, dtype = None, max_shard_size = None, overwrite = true,
        compress = false, keep_integers = false, skip_unsupported = false, requantize = None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn save(
        &self,
        path: &Bound<'_, PyAny>,
        metadata: Option<&Bound<'_, PyMapping>>,
        format: Option<&str>,
        dtype: Option<&Bound<'_, PyAny>>,
        max_shard_size: Option<&Bound<'_, PyAny>>,
        overwrite: bool,
        compress: bool,
        keep_integers: bool,
        skip_unsupported: bool,
        requantize: Option<&str>,
    ) -> PyResult<Vec<OsString>> {
        let options = SaveOptions::new().overwrite(overwrite).compress(compress);
        let options = options.keep_integers(keep_integers).skip_unsupported(skip_unsupported);
        let format = format.map(str::parse).transpose().map_err(exception)?;
        let options = format.into_iter().fold(options, SaveOptions::format);
        let options = max_shard_size
            .map(save::size)
            .transpose()?
            .into_iter()
            .fold(options, SaveOptions::max_shard_size);
        let options = metadata.into_iter().try_fold(options, save::with_metadata)?;
        let cast = dtype.map(|dtype| self.cast(dtype)).transpose()?;
        let model = &cast.as_ref().unwrap_or(self).inner;
        let written = save::write(model, path, options, requantize)?;
        notice::warn(path.py(), &written.notices, model.notices()).map(|()| written.files)
    }
}
