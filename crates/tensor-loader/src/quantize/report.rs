//! What quantizing cost.

use crate::derive::quantize::weight_count;
use crate::{Tensor, Weights};

/// The size of a model that [`Weights::quantized`] made, and the error of the weights that were read so far.
#[derive(Clone, Debug)]
pub struct QuantizationReport {
    bits_per_weight: f64,
    layers: Vec<LayerCost>,
}

/// The same for one quantized weight.
#[derive(Clone, Debug)]
pub struct LayerCost {
    name: String,
    scheme: &'static str,
    weight_count: u64,
    byte_len: u64,
    /// The sum of the squared errors, and that of the squared weights.
    sums: Option<[f64; 2]>,
}

fn relative([error, energy]: [f64; 2]) -> f64 {
    if energy > 0.0 { (error / energy).sqrt() } else { 0.0 }
}

fn bits(bytes: u64, weights: u64) -> f64 {
    8.0 * bytes as f64 / weights.max(1) as f64
}

impl Weights {
    /// What [`quantized`](Self::quantized) has cost. The errors are summed while the codes are made, so ask after
    /// saving or loading; this reads no weight. `None` if no tensor comes from that step.
    pub fn quantization_report(&self) -> Option<QuantizationReport> {
        let cost = |tensor: Tensor| {
            let meter = tensor.view().meter()?;
            Some(LayerCost {
                name: tensor.name().to_owned(),
                scheme: meter.scheme,
                weight_count: meter.weight_count,
                byte_len: meter.byte_len,
                sums: meter.sums(),
            })
        };
        let mut layers: Vec<_> = self.tensors().filter_map(cost).collect();
        layers.first()?;
        let error = |layer: &LayerCost| layer.relative_error().unwrap_or(-1.0);
        layers.sort_by(|a, b| error(b).total_cmp(&error(a)));
        let bytes = self.tensors().map(|tensor| tensor.byte_len_u64()).fold(0, u64::saturating_add);
        Some(QuantizationReport { bits_per_weight: bits(bytes, weight_count(self.catalog())), layers })
    }
}

impl QuantizationReport {
    /// Of the whole model, with its scales and the tensors that were spared.
    pub fn bits_per_weight(&self) -> f64 {
        self.bits_per_weight
    }

    /// The norm of the error over that of the weights, for all quantized weights together. `None` if none was read.
    pub fn relative_error(&self) -> Option<f64> {
        let sums = self.layers.iter().filter_map(|layer| layer.sums);
        sums.reduce(|all, its| [all[0] + its[0], all[1] + its[1]]).map(relative)
    }

    /// The quantized weights, the one with the largest relative error first.
    pub fn layers(&self) -> &[LayerCost] {
        &self.layers
    }
}

impl LayerCost {
    /// The name of its codes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type, such as `Q6_K` or `int4`.
    pub fn scheme(&self) -> &str {
        self.scheme
    }

    /// How many weights it has.
    pub fn weight_count(&self) -> u64 {
        self.weight_count
    }

    /// With its scales.
    pub fn bits_per_weight(&self) -> f64 {
        bits(self.byte_len, self.weight_count)
    }

    /// The norm of its error over that of its weights, as far as they were read. `None` if none was.
    pub fn relative_error(&self) -> Option<f64> {
        self.sums.map(relative)
    }
}
