//! A model with codes in place of its weights: blocks of GGUF, or the layers of compressed-tensors.

#[cfg(feature = "gguf")]
mod blocks;
pub(crate) mod compressed;
#[cfg(feature = "gguf")]
pub(crate) mod mixture;
mod rules;

#[cfg(feature = "gguf")]
pub(crate) use self::blocks::in_blocks;
pub(crate) use self::rules::{KEEP, Rules};
use super::dequantize::{quantized_names, with_marks};
use crate::catalog::{Array, Catalog};
use crate::error::error;
use crate::view::element_count;
use crate::{DType, Error, Remedy, Result, Tensor};

fn already_quantized(tensor: &Tensor) -> Error {
    let refusal =
        error!(InvalidArgument, "it is already quantized, and quantizing it again adds to its error");
    tensor.here(refusal).with_remedies([Remedy::Dequantize])
}

/// Refuses a model that is quantized in any part, or that is only one rank's share.
pub(crate) fn require_real(catalog: &Catalog) -> Result<()> {
    catalog.require_whole()?;
    let marked = with_marks(catalog);
    let quantized = quantized_names(&marked)?;
    let first = catalog.tensors().find(|tensor| quantized.contains(tensor.name()));
    first.map_or(Ok(()), |tensor| Err(already_quantized(&tensor)))
}

/// Refuses a tensor that holds no real values of at least 16 bits.
pub(crate) fn require_floats(tensor: &Tensor) -> Result<()> {
    let dtype = tensor.dtype();
    if tensor.is_quantized() {
        return Err(already_quantized(tensor));
    }
    if !dtype.is_float() || dtype.size() < 2 {
        let refusal = error!(WrongType, "it is {dtype}, and only floats of 16 bits or more can be quantized");
        return Err(tensor
            .here(refusal)
            .with_remedies(dtype.is_float().then_some(Remedy::Cast(DType::BFloat16))));
    }
    tensor.view().require_data().map_err(|error| tensor.here(error))
}

/// `tensor` without codes. A NaN or an infinity in it fails the read all the same.
fn spared(tensor: &Tensor) -> Result<Tensor> {
    let Array { view, extra } = &tensor.entry().array;
    tensor.with_array(view.finite().map(|view| Array { view, extra: extra.clone() }))
}

/// How many weights the model has, in whatever form.
pub(crate) fn weight_count(catalog: &Catalog) -> u64 {
    let parts = quantized_names(catalog).unwrap_or_default();
    let count = |tensor: Tensor| match tensor.is_quantized() {
        false if parts.contains(tensor.name()) => 0,
        _ => element_count(tensor.value_shape()),
    };
    catalog.tensors().map(count).fold(0, u64::saturating_add)
}
