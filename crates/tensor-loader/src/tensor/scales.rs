//! Whether the scales of quantized tensors are tensors of their own.

use foldhash::HashSet;

use crate::Tensor;

/// Those of `tensors` whose real values would be lost if only the elements of all `tensors` were kept.
///
/// That is each quantized tensor, unless its scales are among `tensors` themselves, as in a whole CTranslate2
/// model. A copy of its elements in a format that knows no quantization is then only integers.
pub fn bare_codes(tensors: &[Tensor]) -> Vec<&Tensor> {
    let mut quantized: Vec<_> = tensors.iter().filter(|tensor| tensor.is_quantized()).collect();
    if !quantized.is_empty() {
        let storages: HashSet<_> = tensors.iter().filter_map(Tensor::storage).collect();
        let is_listed = |part: &Tensor| part.storage().is_some_and(|storage| storages.contains(&storage));
        quantized.retain(|tensor| match &*tensor.parts() {
            // Its scales lie among its codes, or else are not known and so cannot be lost.
            [] => tensor.blocks().is_some() || tensor.dequantized().is_ok(),
            parts => !parts.iter().all(is_listed),
        });
    }
    quantized
}
