//! TFLite models.

use std::ops::Range;
use std::sync::Arc;

use tensorflow_format::has_outside_effects;
use tensorflow_format::lite::{self, Data, Model, Numbers, Sparse, Tensor};

use super::tensors::{self};
use crate::catalog::{Array, Builder, Extra};
use crate::container::protobuf;
use crate::context::Finding;
use crate::error::bail;
use crate::formats::open::Surroundings;
use crate::offsets::capped;
use crate::source::{Region, Storage};
use crate::view::{Boxes, Quantization, SparseParts, View, WHOLE, dims};
use crate::{DType, Result, Value};

pub(crate) fn read(builder: &mut Builder, file: &Region, _: &mut Surroundings<'_, '_>) -> Result<()> {
    let model = protobuf::parse(file, Model::parse)?;
    builder.under("version", |builder| builder.add_metadata(Value::Int(model.version.into())))?;
    builder.under("description", |builder| builder.add_metadata(Value::Str(model.description.clone())))?;
    let of_tensorflow = model.custom_operators.iter().filter_map(|name| name.strip_prefix("Flex"));
    for op in of_tensorflow.filter(|op| has_outside_effects(op)) {
        builder.context.note(|| Finding::Code(format!("tensorflow.raw_ops.{op}")));
    }
    let views = views(file, &model);
    let (mut extras, part) = (vec![None; views.len()], Arc::new(Extra::QuantizationPart));
    for (position, tensor) in model.tensors.iter().enumerate() {
        let (Some(found), Ok(codes)) = (&tensor.quantization, &views[position]) else { continue };
        let applied = quantization(file, tensor, codes, found, &views);
        if let (Ok(_), &lite::Quantization::Blocks { scales, zero_points, .. }) = (&applied, found) {
            for position in zero_points.into_iter().chain([scales]) {
                extras[position].get_or_insert_with(|| part.clone());
            }
        }
        extras[position] = Some(Arc::new(Extra::Quantized(applied.unwrap_or_else(Quantization::Unknown))));
    }
    model.tensors.iter().zip(views).zip(extras).try_for_each(|((tensor, view), extra)| {
        tensors::add(builder, &tensor.name, true, |builder| match &tensor.data {
            Data::Strings(strings) => builder.add_strings(tensor.shape.len(), strings),
            _ => builder.add_tensor(Array { view: view?, extra }),
        })
    })
}

fn views(file: &Region, model: &Model) -> Vec<Result<View>> {
    // Tensors that share a buffer share a storage, and so are known to be tied.
    let mut storages = foldhash::HashMap::default();
    let view = |tensor: &Tensor| match &tensor.data {
        Data::Raw(range) => {
            let data = protobuf::part(file, range)?;
            let storage = storages.entry(range.clone()).or_insert_with(|| Storage::new(data)).clone();
            View::of_named_type(type_name(tensor), &dims(&tensor.shape)?, storage)
        }
        Data::Sparse(sparse) => dense(file, tensor, sparse),
        Data::Unsupported(what) => bail!(Unsupported, "{what} is not supported"),
        _ => bail!(Unsupported, "its data is in a form that is not supported"),
    };
    model.tensors.iter().map(view).collect()
}

fn dense(file: &Region, tensor: &Tensor, sparse: &Sparse) -> Result<View> {
    let view = |name, shape: &[u64], range: &Range<u64>| {
        View::of_named_type(name, &dims(shape)?, Storage::new(protobuf::part(file, range)?))
    };
    let vector = |it: &Numbers| view(it.tensor_type.name().unwrap_or_default(), &[it.count], &it.range);
    let (shape, [height, width]) = (dims(&tensor.shape)?, sparse.block);
    let values = view(type_name(tensor), &[sparse.columns.count, height, width], &sparse.values)?;
    if values.len() == 0 {
        return View::zeros(file.context(), values.dtype(), &shape);
    }
    let (pointers, indices) = (vector(&sparse.pointers)?, vector(&sparse.columns)?);
    let parts = SparseParts::Compressed { by_rows: true, has_blocks: true, pointers, indices, values };
    View::sparse(file.context(), &dims(&sparse.matrix)?, parts)?.reshape(&shape)
}

fn type_name(tensor: &Tensor) -> &'static str {
    tensor.tensor_type.name().unwrap_or_default()
}

fn quantization(
    file: &Region,
    tensor: &Tensor,
    codes: &View,
    found: &lite::Quantization,
    views: &[Result<View>],
) -> Result<Quantization> {
    let vector = |dtype: DType, range: &Range<u64>| {
        let data = protobuf::part(file, range)?;
        View::row_major(dtype, &[capped(data.len() / dtype.size() as u64)], Storage::new(data))
    };
    let axes = 0..codes.shape().len();
    let (group, scale, zero) = match found {
        lite::Quantization::Affine { scales, zero_points, axis } => {
            let scale = vector(DType::Float32, scales)?;
            let group = axes.map(|each| if each == *axis && scale.len() > 1 { 1 } else { WHOLE }).collect();
            (group, scale, (!zero_points.is_empty()).then(|| vector(DType::Int64, zero_points)))
        }
        &lite::Quantization::Blocks { scales, zero_points, len } => {
            let group = axes.rev().map(|from_end| if from_end == 0 { capped(len) } else { 1 }).collect();
            (group, views[scales].clone()?, zero_points.map(|position| views[position].clone()))
        }
        lite::Quantization::Unsupported(what) => bail!(Unsupported, "{what} is not supported"),
        _ => bail!(Unsupported, "its quantization is not supported"),
    };
    let zero = zero.unwrap_or_else(|| View::zeros(file.context(), DType::Int64, &[1]))?;
    let bits = tensor.tensor_type.bits().unwrap_or(8).into();
    Boxes { scheme: type_name(tensor), bits, group, scale, zero, rows: None }.checked(codes)
}
