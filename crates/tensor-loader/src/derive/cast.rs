//! Casts a model's floats, and keeps what its settings say of their type true.

use super::architecture::Architecture;
use super::dequantize::{is_in_layer, quantized_names, with_marks};
use super::edit;
use super::types::update_gguf_file_type;
use crate::catalog::Catalog;
use crate::error::bail;
use crate::{DType, Notice, Result};

pub(crate) fn cast(catalog: &Catalog, dtype: DType) -> Result<Catalog> {
    if !dtype.is_float() {
        bail!(InvalidArgument, "the floats of a model can be cast to other floats, not to {dtype}");
    }
    let marked = with_marks(catalog);
    let quantized = quantized_names(&marked)
        .map_err(|error| error.at("cannot cast, as codes and scales cannot be told from weights"))?;
    let architecture = Architecture::of(catalog)?;
    let (mut spared, mut wide) = (Vec::new(), Vec::new());
    let mut cast = edit::tensors(catalog, |tensor| {
        let array = &tensor.entry().array;
        if quantized.contains(tensor.name()) || is_in_layer(array) {
            spared.push(tensor.name().to_owned());
        } else if tensor.dtype().is_float() {
            // What was saved in this very type has nothing more to lose.
            let is_as_saved = tensor.dtype() == dtype && array.unrounded().is_none();
            let stays_wide = !is_as_saved && architecture.stays_in_float32(tensor.name(), dtype);
            wide.extend(stays_wide.then(|| tensor.name().to_owned()));
            let dtype = if stays_wide { DType::Float32 } else { dtype };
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
