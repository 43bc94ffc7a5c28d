//! TFLite models.

use std::ops::Range;

use tensorflow_format::has_outside_effects;
use tensorflow_format::lite::{self, Data, Model, Tensor};

use super::tensors::{self, dims};
use crate::catalog::{Array, Builder};
use crate::container::protobuf;
use crate::context::Finding;
use crate::error::bail;
use crate::formats::open::Surroundings;
use crate::source::{Region, Storage};
use crate::view::{Boxes, Quantization, View, WHOLE};
use crate::{DType, Result, Value};

pub(crate) fn read(builder: &mut Builder, file: &Region, _: &mut Surroundings<'_, '_>) -> Result<()> {
    let model = protobuf::parse(file, Model::parse)?;
    builder.under("version", |builder| builder.add_metadata(Value::Int(model.version.into())))?;
    builder.under("description", |builder| builder.add_metadata(Value::Str(model.description.clone())))?;
    let of_tensorflow = model.custom_operators.iter().filter_map(|name| name.strip_prefix("Flex"));
    for op in of_tensorflow.filter(|op| has_outside_effects(op)) {
        builder.context.note(|| Finding::Code(format!("tensorflow.raw_ops.{op}")));
    }
    // Tensors that share a buffer share a storage, and so are known to be tied.
    let mut storages = foldhash::HashMap::default();
    model.tensors.iter().try_for_each(|tensor| {
        tensors::add(builder, &tensor.name, true, |builder| match &tensor.data {
            Data::Raw(range) => {
                let data = protobuf::part(file, range)?;
                let storage = storages.entry(range.clone()).or_insert_with(|| Storage::new(data)).clone();
                let view = View::of_named_type(type_name(tensor), &dims(&tensor.shape), storage)?;
                let found =
                    tensor.quantization.as_ref().map(|found| quantization(file, tensor, &view, found));
                builder.add_tensor(Array::quantized(
                    view,
                    found.map(|found| found.unwrap_or_else(Quantization::Unknown)),
                ))
            }
            Data::Strings(strings) => builder.add_strings(tensor.shape.len(), strings),
            Data::Unsupported(what) => bail!(Unsupported, "{what} is not supported"),
            _ => bail!(Unsupported, "its data is in a form that is not supported"),
        })
    })
}

fn type_name(tensor: &Tensor) -> &'static str {
    tensor.tensor_type.name().unwrap_or_default()
}

fn quantization(
    file: &Region,
    tensor: &Tensor,
    codes: &View,
    found: &lite::Quantization,
) -> Result<Quantization> {
    let (scales, zero_points, axis) = match found {
        lite::Quantization::Affine { scales, zero_points, axis } => (scales, zero_points, *axis),
        lite::Quantization::Unsupported(what) => bail!(Unsupported, "{what} is not supported"),
        _ => bail!(Unsupported, "its quantization is not supported"),
    };
    let vector = |dtype: DType, range: &Range<u64>| {
        let data = protobuf::part(file, range)?;
        View::row_major(dtype, &[data.len() / dtype.size()], Storage::new(data))
    };
    let scale = vector(DType::Float32, scales)?;
    let zero = match zero_points.is_empty() {
        true => View::zeros(file.context(), DType::Int64, &[1])?,
        false => vector(DType::Int64, zero_points)?,
    };
    let group = (0..codes.shape().len())
        .map(|each| if each == axis && scale.len() > 1 { 1 } else { WHOLE })
        .collect();
    let bits = tensor.tensor_type.bits().unwrap_or(8).into();
    Boxes { scheme: type_name(tensor), bits, group, scale, zero, rows: None }.checked(codes)
}
