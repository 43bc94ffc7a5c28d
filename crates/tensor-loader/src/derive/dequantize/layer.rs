//! What a caller is told about a quantized layer.

use foldhash::HashMap;

use super::Model;
use crate::{Result, Tensor};

/// A quantized weight, with the tensors that it is stored as. See
/// [`Weights::quantized_layers`](crate::Weights::quantized_layers).
#[derive(Clone, Debug)]
pub struct QuantizedLayer {
    values: Tensor,
    scheme: String,
    stored: Vec<Tensor>,
    byte_len: u64,
}

impl QuantizedLayer {
    /// The codes come first in `stored`.
    pub(super) fn new(values: Tensor, scheme: String, stored: Vec<Tensor>) -> Self {
        let byte_len = stored.iter().map(|part| part.byte_len() as u64).fold(0, u64::saturating_add);
        Self { values, scheme, stored, byte_len }
    }

    /// Its name among the [dequantized](crate::Weights::dequantized) weights.
    pub fn name(&self) -> &str {
        self.values.name()
    }

    /// The name of its quantization, such as `"Q4_K"` or `"gptq int4"`.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// The shape of its real values.
    pub fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    /// Its real values, as a lazy `float32` tensor.
    pub fn dequantized(&self) -> &Tensor {
        &self.values
    }

    /// The listed tensors that it is made of. The first holds the codes.
    pub fn stored(&self) -> &[Tensor] {
        &self.stored
    }

    /// The size of its codes, scales and other parts together.
    pub fn byte_len(&self) -> u64 {
        self.byte_len
    }

    /// The bits that it stores for each real value, scales and all. Zero if it has no values.
    pub fn bits_per_weight(&self) -> f64 {
        if self.values.is_empty() { 0.0 } else { 8.0 * self.byte_len as f64 / self.values.len() as f64 }
    }
}

/// The tensors that know their own quantization. A format may list their scales as tensors too.
pub(super) fn self_contained(model: Model<'_>) -> Result<Vec<QuantizedLayer>> {
    if !model.tensors().any(|tensor| tensor.is_quantized()) {
        return Ok(Vec::new());
    }
    // Equal scales are stored once, under several names, and each name continues that of its weight.
    let mut plain = HashMap::<_, Vec<Tensor>>::default();
    for tensor in model.tensors().filter(|tensor| !tensor.is_quantized()) {
        if let Some((storage, (weight, _))) = tensor.storage().zip(tensor.name().rsplit_once('_')) {
            plain.entry((storage, weight.to_owned())).or_default().push(tensor.clone());
        }
    }
    let layer = |codes: Tensor| {
        let (parts, scheme) = (codes.parts(), codes.scheme().unwrap_or_default().to_owned());
        let sizes = parts.iter().map(|part| part.byte_len() as u64);
        let byte_len = sizes.fold(codes.view().stored_bytes()?, u64::saturating_add);
        let listed = parts.iter().filter_map(|part| plain.get(&(part.storage()?, codes.name().to_owned())));
        let stored = [&codes].into_iter().chain(listed.flatten()).cloned().collect();
        Ok(QuantizedLayer { values: codes.dequantized()?, scheme, stored, byte_len })
    };
    model.tensors().filter(Tensor::is_quantized).map(layer).collect()
}
