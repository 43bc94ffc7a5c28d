//! What the stored tensors of a quantized model stand for.

use std::collections::HashMap;

use indexmap::IndexMap;
use tensor_loader::{QuantizedLayer, Result, Tensor, Weights};

#[derive(Default)]
pub(super) struct Quantized {
    /// By the name of their codes.
    layers: HashMap<String, QuantizedLayer>,
    /// `None` if there is no layer.
    real: Option<Weights>,
}

impl Quantized {
    pub(super) fn of(weights: &Weights) -> Result<Self> {
        let layers = weights.quantized_layers()?;
        let real = (!layers.is_empty()).then(|| weights.dequantized()).transpose()?;
        let by_codes = layers.into_iter().map(|layer| (layer.stored()[0].name().to_owned(), layer));
        Ok(Self { layers: by_codes.collect(), real })
    }

    /// The layer whose codes `tensor` holds.
    pub(super) fn layer(&self, tensor: &Tensor) -> Option<&QuantizedLayer> {
        self.layers.get(tensor.name())
    }

    /// The model's parameters in `tensor`: all of a layer for its codes, and none for a scale.
    pub(super) fn parameters(&self, tensor: &Tensor) -> u64 {
        let len = match (self.layer(tensor), &self.real) {
            (Some(layer), _) => layer.dequantized().len(),
            (None, Some(real)) => real.get(tensor.name()).map_or(0, |kept| kept.len()),
            (None, None) => tensor.len(),
        };
        len as u64
    }

    /// The layers of each scheme among `tensors`, together.
    pub(super) fn by_scheme<'t>(&self, tensors: impl Iterator<Item = &'t Tensor>) -> Vec<SchemeTotals<'_>> {
        let mut schemes = IndexMap::new();
        for layer in tensors.filter_map(|tensor| self.layer(tensor)) {
            let (layers, parameters, bytes) = schemes.entry(layer.scheme()).or_insert((0, 0u64, 0u64));
            *layers += 1;
            *parameters = parameters.saturating_add(layer.dequantized().len() as u64);
            *bytes = bytes.saturating_add(layer.byte_len());
        }
        let totals = |(scheme, (layers, parameters, bytes))| SchemeTotals {
            scheme,
            layers,
            parameters,
            bits_per_weight: bits_per_weight(bytes, parameters),
        };
        schemes.into_iter().map(totals).collect()
    }
}

#[derive(serde::Serialize)]
pub(super) struct SchemeTotals<'q> {
    pub(super) scheme: &'q str,
    pub(super) layers: usize,
    pub(super) parameters: u64,
    pub(super) bits_per_weight: f64,
}

pub(super) fn bits_per_weight(bytes: u64, parameters: u64) -> f64 {
    if parameters == 0 { 0.0 } else { 8.0 * bytes as f64 / parameters as f64 }
}
