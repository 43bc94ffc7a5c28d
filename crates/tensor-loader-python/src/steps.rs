//! The steps of `Weights`. Each calls the library's, warns of its notices, and notes itself in the history.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};
use tensor_loader::{ErrorKind, Merge, Result};

use crate::answers::Answers;
use crate::error::{exception, key_error};
use crate::history::History;
use crate::tensor::Tensor;
use crate::weights::Weights;
use crate::{dtype, interrupt, notice, package};

/// The name of a Python method, and arguments with which it gives the same again.
type Call<Arguments> = (&'static str, Arguments);

impl Weights {
    /// Deriving may read settings from the files beside the weights.
    pub(crate) fn derive<'py>(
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

    /// The same model with the names and shapes of `"transformers"`, which are those of its `state_dict()`; of
    /// `"hub"`, which are those that `save_pretrained` writes; or of `"llama.cpp"`. `config` is the text of a
    /// `config.json`, for a file that has none beside it.
    #[pyo3(signature = (layout, config = None))]
    fn in_layout(&self, py: Python<'_>, layout: &str, config: Option<String>) -> PyResult<Self> {
        let (call, layout) = (("in_layout", (layout, config.clone())), layout.parse().map_err(exception)?);
        self.derive(py, call, move |model| match config {
            Some(config) => model.in_layout_for(layout, &config),
            None => model.in_layout(layout),
        })
    }

    /// The same model under the names of `other`: one of llama.cpp goes to the layout of the Hub, unless `other` has
    /// its names too. Any other stays as it is.
    fn named_like(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        let other = self.beside(other)?;
        let theirs = other.get().inner.clone();
        self.derive(other.py(), ("named_like", (&other,)), move |model| model.named_like(&theirs))
    }

    /// The same model with its floats in `dtype`. Integers, codes and scales stay as they are, and so does what
    /// the architecture keeps in float32. `"auto"` is the type that its configuration names, if any.
    pub(crate) fn cast(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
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
}
