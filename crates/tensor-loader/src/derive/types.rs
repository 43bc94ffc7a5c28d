//! Casts a model's floats, and keeps what its settings say of their type true.

use foldhash::HashMap;

use super::dequantize::{is_in_layer, quantized_names, with_marks};
use super::edit;
use crate::catalog::Catalog;
use crate::error::bail;
use crate::{DType, Notice, Result, Value};

/// Says what type most weights of a GGUF model have.
pub(crate) const GGUF_FILE_TYPE: &str = "general.file_type";
const PLAIN_FILE_TYPES: [(DType, i64); 3] = [(DType::Float32, 0), (DType::Float16, 1), (DType::BFloat16, 32)];

pub(crate) fn cast(catalog: &Catalog, dtype: DType) -> Result<Catalog> {
    if !dtype.is_float() {
        bail!(InvalidArgument, "the floats of a model can be cast to other floats, not to {dtype}");
    }
    let marked = with_marks(catalog);
    let quantized = quantized_names(&marked)
        .map_err(|error| error.at("cannot cast, as codes and scales cannot be told from weights"))?;
    let (mut spared, wide) = (Vec::new(), Vec::<String>::new());
    let mut cast = edit::tensors(catalog, |tensor| {
        let array = &tensor.entry().array;
        if quantized.contains(tensor.name()) || is_in_layer(tensor) {
            spared.push(tensor.name().to_owned());
        } else if tensor.dtype().is_float() {
            return tensor.with_array(array.rounded(dtype, false)).map(Some);
        }
        Ok(Some(tensor.clone()))
    })?;
    // No model computes in 8 bits, so its settings keep the type that it is loaded in.
    if dtype.size() > 1 {
        cast.notes.edit_configs(|config| config.set_dtype(dtype))?;
    }
    update_gguf_file_type(&mut cast, Some(dtype));
    let notices = [
        Notice::about("not cast, as their layers are still quantized", spared),
        Notice::about("not cast, as the model keeps them in float32", wide).map(Notice::routine),
    ];
    cast.notes.notices.extend(notices.into_iter().flatten());
    Ok(cast)
}

/// The type of most floating-point values, among those that a model can compute in.
pub(crate) fn main_float(catalog: &Catalog) -> Option<DType> {
    let mut counts = HashMap::<DType, usize>::default();
    for (_, array) in catalog.arrays() {
        let count = counts.entry(array.view.dtype()).or_default();
        *count = count.saturating_add(array.view.len());
    }
    let floats = counts.into_iter().filter(|(dtype, _)| dtype.is_float() && dtype.size() > 1);
    floats.max_by_key(|&(dtype, count)| (count, dtype)).map(|(dtype, _)| dtype)
}

/// A model that still has blocks keeps the name of their mixture.
pub(super) fn update_gguf_file_type(catalog: &mut Catalog, dtype: Option<DType>) {
    let file_type = PLAIN_FILE_TYPES.iter().find(|(plain, _)| Some(*plain) == dtype);
    if catalog.notes.typed_header.is_some()
        && catalog.arrays().all(|(_, array)| array.own_quantization().is_none())
        && let Some((&(_, new), old)) = file_type.zip(catalog.notes.metadata.0.get_mut(GGUF_FILE_TYPE))
    {
        *old = Value::Int(new).into();
    }
}
