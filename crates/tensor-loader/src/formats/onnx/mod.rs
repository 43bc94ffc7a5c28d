//! ONNX models: the tensors of their graphs, wherever the data lies.

mod data;
mod quantized;

use onnx_format::{Data, Model, Origin};

use super::open::Surroundings;
use crate::catalog::{Builder, Role};
use crate::container::protobuf;
use crate::context::Finding;
use crate::source::Region;
use crate::{ErrorKind, Result, Value};

pub(super) fn probe(file: &Region) -> Result<bool> {
    let head = file.head(4 << 10)?;
    Ok(onnx_format::is_model(&head) || onnx_format::may_be_model(&head))
}

pub(super) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let model = protobuf::parse(file, Model::parse)?;
    add_metadata(builder, &model)?;
    for operator in model.operators.iter().filter(|operator| !operator.is_built_in()) {
        builder.context.note(|| Finding::Code(format!("{}.{}", operator.domain, operator.name)));
    }
    let mut files = data::Files::new(file, &model, surroundings)?;
    let mut views = Vec::new();
    for tensor in &model.tensors {
        views.push(match files.view(tensor) {
            Err(error) if error.kind() != ErrorKind::Unsupported => {
                return Err(builder.under(tensor.name(), |builder| builder.here(error)));
            }
            view => view,
        });
    }
    let outer_role = builder.role;
    for (tensor, array) in model.tensors.iter().zip(quantized::arrays(file.context(), &model, views)) {
        let is_training = tensor.origin() == Origin::Training;
        builder.role = if is_training { Role::Attribute } else { Role::of_module(builder.path.depth()) };
        builder.under(tensor.name(), |builder| match (tensor.data(), array) {
            (Data::Strings(strings), _) => builder.add_strings(tensor.shape().len(), strings),
            (_, Ok(array)) => builder.add_tensor(array),
            (_, Err(reason)) => builder.skip(reason),
        })?;
    }
    builder.role = outer_role;
    Ok(())
}

fn add_metadata(builder: &mut Builder, model: &Model) -> Result<()> {
    builder.under("ir_version", |builder| builder.add_metadata(Value::Int(model.ir_version)))?;
    for (key, text) in
        [("producer_name", &model.producer_name), ("producer_version", &model.producer_version)]
    {
        if !text.is_empty() {
            builder.under(key, |builder| builder.add_metadata(Value::Str(text.clone())))?;
        }
    }
    let opsets = model.opsets.iter().map(|(domain, version)| ("opset_import", domain, Value::Int(*version)));
    let properties =
        model.properties.iter().map(|(key, text)| ("metadata_props", key, Value::Str(text.clone())));
    opsets.chain(properties).try_for_each(|(list, key, value)| {
        builder.under(list, |builder| builder.under(key, |builder| builder.add_metadata(value)))
    })
}
