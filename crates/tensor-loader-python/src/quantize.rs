//! Quantizing a model or a tensor, and what that has cost.

use std::path::{self, PathBuf};

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyMapping};
use tensor_loader::Quantizer;

use crate::error::exception;
use crate::interrupt;
use crate::measure::record;
use crate::tensor::Tensor;
use crate::weights::Weights;

/// Another process, which repeats the step, may have another working folder.
fn absolute(imatrix: Option<PathBuf>) -> PyResult<Option<PathBuf>> {
    Ok(imatrix.map(path::absolute).transpose()?)
}

/// `types` are regular expressions of Python, each with the type for the names that it finds.
fn quantizer(
    py: Python<'_>,
    scheme: &str,
    imatrix: Option<PathBuf>,
    types: &[(Bound<'_, PyAny>, String)],
) -> PyResult<Quantizer> {
    let mut quantizer: Quantizer = scheme.parse().map_err(exception)?;
    for (pattern, type_name) in types {
        let pattern = py.import("re")?.call_method1("compile", (pattern,))?;
        // A pattern of bytes fails on any name, and so fails here.
        pattern.call_method1("search", ("",))?;
        let pattern = pattern.unbind();
        let finds = move |name: &str| {
            let search = |py: Python<'_>| {
                pattern.call_method1(py, "search", (name,)).is_ok_and(|found| !found.is_none(py))
            };
            Python::try_attach(search).unwrap_or(false)
        };
        quantizer = quantizer.with_type(type_name, finds).map_err(exception)?;
    }
    let Some(imatrix) = imatrix else { return Ok(quantizer) };
    interrupt::abandonable(py, move || quantizer.with_importance(imatrix))
}

#[pymethods]
impl Weights {
    /// The same model with its weights quantized as they are read: to a mixture of llama.cpp such as `"Q4_K_M"`,
    /// which is saved as GGUF, or to a scheme such as `"fp8"`, which is saved as a folder.
    ///
    /// `imatrix` is a file of `llama-imatrix`. `tensor_types` maps regular expressions to the types of the weights
    /// that they find, or to `"keep"`. The first that does wins.
    #[pyo3(signature = (scheme, imatrix = None, tensor_types = None))]
    fn quantized<'py>(
        &self,
        py: Python<'py>,
        scheme: &str,
        imatrix: Option<PathBuf>,
        tensor_types: Option<&Bound<'py, PyMapping>>,
    ) -> PyResult<Self> {
        let types: Vec<_> = tensor_types.map_or(Ok(Vec::new()), |types| types.items()?.extract())?;
        let imatrix = absolute(imatrix)?;
        let quantizer = quantizer(py, scheme, imatrix.clone(), &types)?;
        let call = ("quantized", (scheme, imatrix, types.into_py_dict(py)?));
        self.derive(py, call, move |model| model.quantized(quantizer))
    }

    /// What `quantized` has cost. The errors are summed while the codes are made, so ask after saving or loading.
    /// `None` if no tensor comes from that step.
    fn quantization_report<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(report) = py.detach(|| self.inner.quantization_report()) else { return Ok(None) };
        let layers = report.layers().iter().map(|layer| {
            let fields = (
                layer.name(),
                layer.scheme(),
                layer.weight_count(),
                layer.bits_per_weight(),
                layer.relative_error(),
            );
            record(py, "LayerCost", fields)
        });
        let layers = layers.collect::<PyResult<Vec<_>>>()?;
        record(py, "QuantizationReport", (report.bits_per_weight(), report.relative_error(), layers))
            .map(Some)
    }
}

#[pymethods]
impl Tensor {
    /// Its values as codes: the bytes of blocks for a type such as `"Q8_0"`, and for a scheme such as `"fp8"` codes
    /// whose `parts()` are the scales. `imatrix` is a file of `llama-imatrix` that has its name.
    #[pyo3(signature = (scheme, imatrix = None))]
    fn quantized(&self, py: Python<'_>, scheme: &str, imatrix: Option<PathBuf>) -> PyResult<Self> {
        let imatrix = absolute(imatrix)?;
        let codes = self.inner.quantized(quantizer(py, scheme, imatrix.clone(), &[])?);
        self.step(py, ("quantized", (scheme, imatrix)), codes)
    }

    /// The scales and zero points of a quantized tensor, or the arrays that a sparse one is stored as.
    fn parts(&self, py: Python<'_>) -> PyResult<Vec<Self>> {
        let all = self.history.then(py, "parts", ())?;
        let part = |(position, inner)| {
            Ok(Self { inner, history: all.then(py, "__getitem__", (position,))?, ..*self })
        };
        self.inner.parts().into_iter().enumerate().map(part).collect()
    }
}
