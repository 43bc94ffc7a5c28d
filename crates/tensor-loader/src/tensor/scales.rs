//! Whether the scales of quantized tensors are tensors of their own.

use foldhash::HashSet;

use crate::Tensor;
use crate::view::Quantization;

/// Names a tensor of a quantized model folder under any name and in any copy: its model, and its position there.
pub(crate) type PairingKey = (usize, u32);

impl Tensor {
    pub(crate) fn paired_as(&self) -> Option<PairingKey> {
        let (pairings, position) = self.entry().array.pairing()?;
        Some((std::ptr::from_ref(pairings).addr(), position))
    }

    /// Those of the other tensors of its layer, if it holds the codes of a model folder.
    pub(crate) fn keys_of_parts(&self) -> Option<Vec<PairingKey>> {
        let ((model, _), Quantization::Layer(layer)) = (self.paired_as()?, self.quantization()?) else {
            return None;
        };
        Some(layer.parts.iter().map(|part| (model, part.position)).collect())
    }
}

/// Those of `tensors` whose real values would be lost if only the elements of all `tensors` were kept.
///
/// That is each quantized tensor, unless its scales are among `tensors` themselves, as in a whole CTranslate2
/// model or model folder. A copy of its elements in a format that knows no quantization is then only integers.
pub fn bare_codes(tensors: &[Tensor]) -> Vec<&Tensor> {
    let mut quantized: Vec<_> = tensors.iter().filter(|tensor| tensor.is_quantized()).collect();
    if !quantized.is_empty() {
        let storages: HashSet<_> = tensors.iter().filter_map(Tensor::storage).collect();
        let is_listed = |part: &Tensor| part.storage().is_some_and(|storage| storages.contains(&storage));
        let paired: HashSet<_> = tensors.iter().filter_map(Tensor::paired_as).collect();
        quantized.retain(|tensor| match (tensor.keys_of_parts(), &*tensor.parts()) {
            (Some(keys), _) => !keys.iter().all(|key| paired.contains(key)),
            // Its scales lie among its codes, or else are not known and so cannot be lost.
            (None, []) => tensor.blocks().is_some() || tensor.dequantized().is_ok(),
            (None, parts) => !parts.iter().all(is_listed),
        });
    }
    quantized
}
