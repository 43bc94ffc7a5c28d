//! NumPy's arrays and scalars of numbers, as the slots of a tree.

use pickle_vm::Value;

use super::descr::Item;
use super::pickled::Pickled;
use crate::Result;
use crate::catalog::tree::Slot;
use crate::formats::python::{Call, Walker};

/// Whether `call` makes a plain array or a scalar. Any subclass is an object like others.
pub(super) fn is_plain(call: Call<'_>) -> bool {
    let class = call.object.arguments().get(0).and_then(Value::as_global);
    match call.name {
        "_reconstruct" => class.is_some_and(|class| class.name() == "ndarray"),
        name => matches!(name, "_frombuffer" | "scalar"),
    }
}

/// `None` for strings, records and objects.
pub(super) fn slot<'p>(
    walker: &mut Walker<'_, 'p>,
    call: Call<'p>,
    pickled: &Pickled<'p>,
) -> Result<Option<Slot>> {
    let Item::Number(dtype) = pickled.descr.item else { return Ok(None) };
    let array = Box::new(pickled.descr.array(pickled.layout(walker)?.view(dtype, pickled.descr.big_endian)?));
    Ok(Some(if call.name == "scalar" { Slot::Scalar(array) } else { Slot::Array(array) }))
}
