//! Lets the codes of a model know their scales.

use std::sync::Arc;

use onnx_format::{Model, Scheme};

use crate::catalog::{Array, Extra};
use crate::context::Context;
use crate::error::error;
use crate::offsets::capped;
use crate::view::{Boxes, Grouped, PackedRows, Quantization, View, WHOLE, dims};
use crate::{DType, Result};

/// An array for each of the model's `views`. Scales that do not fit are an error of `dequantized`, since the codes
/// can still be read.
pub(super) fn arrays(context: &Arc<Context>, model: &Model, views: Vec<Result<View>>) -> Vec<Result<Array>> {
    let mut extras = vec![None; views.len()];
    let part = Arc::new(Extra::QuantizationPart);
    for found in &model.quantizations {
        let scheme = found.scheme.as_ref().map_err(|reason| error!(Unsupported, "{reason}"));
        let boxes = scheme.and_then(|scheme| {
            let quantization = quantization(context, model, &views, found.codes, scheme)?;
            scheme.parts().for_each(|position| _ = extras[position].get_or_insert_with(|| part.clone()));
            Ok(quantization)
        });
        extras[found.codes] = Some(Arc::new(Extra::Quantized(boxes.unwrap_or_else(Quantization::Unknown))));
    }
    views.into_iter().zip(extras).map(|(view, extra)| Ok(Array { view: view?, extra })).collect()
}

fn quantization(
    context: &Arc<Context>,
    model: &Model,
    views: &[Result<View>],
    codes: usize,
    scheme: &Scheme,
) -> Result<Quantization> {
    let (view, data_type) = (|position: usize| views[position].clone(), model.tensors[codes].data_type());
    let rows = scheme.packed.as_ref().map(|packed| -> Result<_> {
        let mut value_shape = dims(&packed.shape)?;
        if packed.is_transposed {
            value_shape.reverse();
        }
        let index = packed.group_index.map(view).transpose()?;
        Ok(PackedRows { value_shape, is_transposed: packed.is_transposed, index })
    });
    let (name, bits, zero) = match scheme.packed.as_ref().map(|packed| packed.bits) {
        Some(2) => ("packed uint2", 2, 2.0),
        Some(4) => ("packed uint4", 4, 8.0),
        Some(_) => ("packed uint8", 8, 128.0),
        None => (data_type.name().unwrap_or_default(), data_type.bits().unwrap_or(8).into(), 0f32),
    };
    let scale = match scheme.factor {
        Some(factor) => {
            Grouped::whole(view(scheme.scale)?.cast(DType::Float32)?, &view(factor)?)?.finish()?
        }
        None => view(scheme.scale)?,
    };
    let boxes = Boxes {
        scheme: name,
        bits,
        group: scheme.group.iter().map(|len| len.map_or(WHOLE, capped)).collect(),
        scale,
        zero: scheme.zero_point.map_or_else(|| View::of_values(context, vec![zero]), view)?,
        rows: rows.transpose()?,
    };
    boxes.checked(&view(codes)?)
}
