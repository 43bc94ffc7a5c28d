//! What a caller is told about a quantized layer.

use foldhash::HashMap;

use crate::catalog::Catalog;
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

    /// The same layer, whose tensors are now these. Its name changes as that of the codes did.
    pub(super) fn stored_as(&self, stored: Vec<Tensor>) -> Self {
        let (old, new) = (self.stored[0].name(), stored[0].name());
        let common =
            old.chars().zip(self.name().chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
        let name = new
            .strip_suffix(&old[common..])
            .map_or(new.to_owned(), |stem| [stem, &self.name()[common..]].concat());
        Self { values: self.values.with_name(&name), stored, ..self.clone() }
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

fn knows_its_scales(tensor: &Tensor) -> bool {
    tensor.entry().array.own_quantization().is_some()
}

/// The tensors that know their own quantization.
pub(super) fn self_contained(catalog: &Catalog) -> Result<Vec<QuantizedLayer>> {
    let mut scales = listed_scales(catalog);
    let layer = |codes: Tensor| {
        let scheme = codes.scheme().unwrap_or_default().to_owned();
        let sizes = codes.parts().into_iter().map(|part| part.byte_len() as u64);
        let byte_len = sizes.fold(codes.view().stored_bytes()?, u64::saturating_add);
        let stored =
            [codes.clone()].into_iter().chain(scales.remove(&codes.position()).into_iter().flatten());
        Ok(QuantizedLayer { values: codes.dequantized()?, scheme, stored: stored.collect(), byte_len })
    };
    catalog.tensors().filter(knows_its_scales).map(layer).collect()
}

/// A format may list the scales of such tensors too. Gives them by the position of their codes.
pub(super) fn listed_scales(catalog: &Catalog) -> HashMap<u32, Vec<Tensor>> {
    let (mut owners, mut scales) = (HashMap::<_, Vec<Tensor>>::default(), HashMap::<_, Vec<_>>::default());
    for codes in catalog.tensors().filter(knows_its_scales) {
        for storage in codes.parts().iter().filter_map(Tensor::storage) {
            owners.entry(storage).or_default().push(codes.clone());
        }
    }
    for scale in catalog.tensors().filter(|tensor| !owners.is_empty() && !knows_its_scales(tensor)) {
        let Some(owners) = scale.storage().and_then(|storage| owners.get(&storage)) else { continue };
        // Equal scales are stored once, under several names, and each name continues that of its weight.
        let namesake = scale.name().rsplit_once('_').and_then(|(weight, _)| catalog.tensor(weight));
        let owner =
            namesake.filter(knows_its_scales).or_else(|| (owners.len() == 1).then(|| owners[0].clone()));
        if let Some(owner) = owner {
            scales.entry(owner.position()).or_default().push(scale);
        }
    }
    scales
}
