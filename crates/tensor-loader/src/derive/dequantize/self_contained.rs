//! The layers of formats whose tensors know their own quantization.

use std::ops::Range;

use foldhash::HashMap;

use super::QuantizedLayer;
use super::form::Form;
use crate::catalog::Catalog;
use crate::error::bail;
use crate::view::Quantization;
use crate::{Result, Tensor};

fn knows_its_scales(tensor: &Tensor) -> bool {
    tensor.entry().array.own_quantization().is_some()
}

pub(super) fn layers(catalog: &Catalog) -> Result<Vec<QuantizedLayer>> {
    let mut scales = listed_scales(catalog);
    let with_scales = |codes: Tensor| {
        let listed = scales.remove(&codes.position()).unwrap_or_default();
        layer(codes, listed)
    };
    catalog.tensors().filter(knows_its_scales).map(with_scales).collect()
}

fn layer(codes: Tensor, listed: Vec<Tensor>) -> Result<QuantizedLayer> {
    let (values, code_bytes) = (codes.dequantized()?, codes.view().stored_bytes()?);
    let quantization = codes.entry().array.own_quantization();
    let group = quantization.map(|its| its.group(values.shape().len())).unwrap_or_default();
    let bits = quantization.and_then(Quantization::bits).unwrap_or_else(|| match values.len_u64() {
        0 => 8 * codes.dtype().size(),
        // Rows of packed integers may end in padding.
        len => 1 << (code_bytes.saturating_mul(8) / len).clamp(1, 64).ilog2(),
    });
    let form = Form::new(codes.scheme().unwrap_or_default(), bits, &group);
    let sizes = codes.parts().into_iter().map(|part| part.byte_len_u64());
    let byte_len = sizes.fold(code_bytes, u64::saturating_add);
    let mut layer =
        QuantizedLayer::new(values, form, [codes].into_iter().chain(listed).collect(), Vec::new());
    layer.byte_len = byte_len;
    Ok(layer)
}

pub(super) fn narrow(whole: &QuantizedLayer, axis: usize, range: Range<usize>) -> Result<QuantizedLayer> {
    let codes = whole.codes();
    let range = match codes.blocks() {
        Some(blocks) => blocks.bytes_of(axis, range)?,
        None if codes.shape() == whole.shape() => range,
        None => bail!(Unsupported, "a slice of this {} cannot stay packed", whole.scheme()),
    };
    let narrowed = codes.narrow(axis, range)?;
    // The scales that the model lists follow, under their names.
    let follow = |listed: &Tensor| {
        let at = codes.parts().iter().position(|part| part.storage() == listed.storage())?;
        Some(narrowed.parts().get(at)?.with_name(listed.name()))
    };
    let listed = whole.stored()[1..].iter().filter_map(follow).collect();
    layer(narrowed, listed)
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
        // Equal scales are stored once, under several names. Each continues that of its weight, or lies beside it.
        let continued = scale.name().rsplit_once('_').and_then(|(weight, _)| catalog.tensor(weight));
        let beside = || catalog.tensor(&format!("{}.weight", scale.name().rsplit_once('.')?.0));
        let namesake = continued.or_else(beside).filter(knows_its_scales);
        if let Some(owner) = namesake.or_else(|| (owners.len() == 1).then(|| owners[0].clone())) {
            scales.entry(owner.position()).or_default().push(scale);
        }
    }
    scales
}
