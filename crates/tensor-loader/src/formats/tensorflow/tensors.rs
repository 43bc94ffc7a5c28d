//! What the readers of TensorFlow's files have in common.

use tensorflow_format::DataType;

use crate::catalog::{Array, Builder, Role};
use crate::error::error;

use crate::view::{Quantization, View};
use crate::{DType, ErrorKind, Result};

pub(super) fn dtype(data_type: DataType) -> Result<DType> {
    data_type
        .name()
        .and_then(DType::named)
        .ok_or_else(|| error!(Unsupported, "the type {data_type} is not supported"))
}

pub(super) fn array(view: View, data_type: DataType) -> Array {
    let reason =
        || error!(Unsupported, "its type is quantized, and only the nodes of its graph tell the range");
    Array::quantized(view, data_type.is_quantized().then(|| Quantization::Unknown(reason())))
}

/// Runs `add` under `name`, and lists what it finds [`Unsupported`](ErrorKind::Unsupported) as skipped.
pub(super) fn add(
    builder: &mut Builder,
    name: &str,
    is_in_state_dict: bool,
    add: impl FnOnce(&mut Builder) -> Result<()>,
) -> Result<()> {
    let role = if is_in_state_dict { Role::of_module(builder.path.depth()) } else { Role::Attribute };
    let outer_role = std::mem::replace(&mut builder.role, role);
    let added = builder.under(name, |builder| match add(builder) {
        Err(reason) if reason.kind() == ErrorKind::Unsupported => builder.skip(reason),
        added => added.map_err(|error| builder.here(error)),
    });
    builder.role = outer_role;
    added
}
