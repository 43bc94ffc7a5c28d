//! What the library finds out about models, as the records of `_results.py`.

use std::collections::HashMap;

use pyo3::IntoPyObjectExt;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use tensor_loader::{Change, DiffOptions, Inventory, Number, Pairing, Skipped, natural_order};

use crate::open::{self, Input};
use crate::tensor::Tensor;
use crate::weights::Weights;
use crate::{dtype, interrupt, package, remote};

pub(crate) fn record<'py>(
    py: Python<'py>,
    class: &str,
    fields: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    package::item(py, "_results", class)?.call1(fields)
}

#[pymethods]
impl Weights {
    /// Its parameters and bytes, and its tensors in natural order with repeated layers folded. Reads no values.
    fn inventory<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        inventory(py, &self.inner)
    }

    /// The `Statistics` of each tensor that has data and numbers, from one pass.
    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = statistics(py, &self.inner.tensors().collect::<Vec<_>>())?;
        self.inner.names().zip(all).filter_map(|(name, found)| Some((name, found?))).into_py_dict(py)
    }
}

#[pymethods]
impl Tensor {
    /// The range and the mean of its elements, from one pass. `None` if it has no data, or no numbers.
    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(statistics(py, std::slice::from_ref(&self.inner))?.remove(0))
    }
}

/// Compares the tensors that have the same name.
#[pyfunction]
pub(crate) fn diff<'py>(
    a: &Bound<'py, Weights>,
    b: &Bound<'py, Weights>,
    atol: f64,
    rtol: f64,
    ignore_dtype: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, models) = (a.py(), [&a.get().inner, &b.get().inner]);
    let options = DiffOptions::new().atol(atol).rtol(rtol).ignore_dtype(ignore_dtype);
    let (diff, pairing) = interrupt::observed(py, "comparing", |observer| {
        let [a, b] = models;
        Ok((options.reading(observer.reading()).diff(a, b)?, Pairing::suggest(a, b)))
    })?;
    let change = |Change { a: ours, b: theirs, difference, .. }: &Change| {
        let fields = (
            ours.name(),
            Weights::tensor(a, ours.clone())?,
            Weights::tensor(b, theirs.clone())?,
            difference.map(|found| found.differing),
            difference.map(|found| found.max_absolute),
            difference.map(|found| found.max_relative),
            difference.map(|found| found.relative_error()),
            difference.and_then(|found| found.cosine()),
        );
        record(py, "Change", fields)
    };
    let suggestion =
        pairing.map(|Pairing { subtree_a, subtree_b, state_dict, dequantize, layout, pairs, .. }| {
            let layout = layout.map(|layout| layout.name());
            record(py, "Pairing", (subtree_a, subtree_b, state_dict, dequantize, layout, pairs))
        });
    let names = |tensors: &[tensor_loader::Tensor]| {
        tensors.iter().map(|each| each.name().to_owned()).collect::<Vec<_>>()
    };
    let reasons =
        |skipped: &[Skipped]| skipped.iter().map(|each| (each.name(), each.reason())).into_py_dict(py);
    let fields = (
        diff.is_equal(),
        diff.equal_tensors,
        diff.ranked().into_iter().map(change).collect::<PyResult<Vec<_>>>()?,
        names(&diff.only_in_a),
        names(&diff.only_in_b),
        reasons(&diff.skipped_in_a)?,
        reasons(&diff.skipped_in_b)?,
        diff.overall.max_absolute,
        diff.overall.max_relative,
        diff.overall.relative_error(),
        diff.overall.cosine(),
        suggestion.transpose()?,
    );
    record(py, "Diff", fields)
}

/// Lists every name that loading a file, a folder or a URL in Python would import. Nothing is run.
///
/// A clean scan does not prove that a file is safe to load with `pickle`.
#[pyfunction]
#[pyo3(signature = (path, *, limits = None))]
pub(crate) fn scan<'py>(
    path: &Bound<'py, PyAny>,
    limits: Option<HashMap<String, u64>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, options) = (path.py(), open::with_limits(Default::default(), limits.as_ref())?);
    let scan = match Input::place(path)? {
        Some(Input::Path(path)) => interrupt::abandonable(py, move || tensor_loader::scan(path, &options))?,
        Some(Input::Url(url)) => interrupt::abandonable(py, move || remote::options().scan(&url, &options))?,
        _ => {
            return Err(PyTypeError::new_err(format!(
                "expected a path or a URL, not {}",
                path.get_type().name()?
            )));
        }
    };
    let imports = scan
        .imports()
        .iter()
        .map(|each| record(py, "Import", (each.name(), each.is_harmless(), each.place())));
    let problems: Vec<_> = scan.problems().iter().map(ToString::to_string).collect();
    record(py, "Scan", (scan.is_clean(), imports.collect::<PyResult<Vec<_>>>()?, problems, scan.pickles()))
}

/// For each tensor its `Statistics`, if it has numbers.
fn statistics<'py>(
    py: Python<'py>,
    tensors: &[tensor_loader::Tensor],
) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
    let number = |number: Number| match number {
        Number::Integer(value) => value.into_bound_py_any(py),
        _ => number.parts()[0].into_bound_py_any(py),
    };
    let convert = |found: tensor_loader::Statistics| {
        let (min, max) = (found.min().map(number).transpose()?, found.max().map(number).transpose()?);
        record(py, "Statistics", (min, max, found.mean(), found.finite(), found.nans(), found.infinities()))
    };
    let all = interrupt::stoppable(py, |options| options.statistics(tensors))?;
    all.into_iter().map(|found| found.map(convert).transpose()).collect()
}

/// Counting may read the settings beside quantized weights.
fn inventory<'py>(py: Python<'py>, model: &tensor_loader::Weights) -> PyResult<Bound<'py, PyAny>> {
    let model = model.clone();
    let inventory = interrupt::abandonable(py, move || Ok(Inventory::new(&model).sorted()))?;
    let (tensors, totals) = (inventory.tensors(), inventory.totals());
    let folds = inventory.folded().into_iter().map(|fold| {
        let first = &tensors[fold.positions[0]];
        let names: Vec<_> = fold.positions.iter().map(|&at| tensors[at].name()).collect();
        let (dtype, shape) = (dtype::to_python(py, first.dtype())?, PyTuple::new(py, first.shape())?);
        record(
            py,
            "Fold",
            (fold.name, dtype, shape, first.scheme(), names, fold.totals.parameters, fold.totals.bytes),
        )
    });
    let folds = folds.collect::<PyResult<Vec<_>>>()?;
    record(py, "Inventory", (folds, totals.parameters, totals.bytes, totals.bits_per_weight()))
}

/// The names with their numbers in order, so that `layers.2` comes before `layers.10`.
#[pyfunction]
pub(crate) fn natural_sorted(names: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let mut names = names.try_iter()?.map(|name| name?.extract()).collect::<PyResult<Vec<String>>>()?;
    names.sort_by(|a, b| natural_order(a, b));
    Ok(names)
}
