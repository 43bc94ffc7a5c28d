//! Gives a [`Value`] one of GGUF's types, since llama.cpp demands each setting in exactly one.

use gguf_format::{Value as Typed, ValueType};

use crate::Value;

/// In the order of preference. llama.cpp's settings are `uint32` and `float32`, and its lists `int32`.
const FOR_ONE: [ValueType; 8] = {
    use ValueType::*;
    [U32, I32, I64, U64, F32, F64, Bool, String]
};
const FOR_ITEMS: [ValueType; 8] = {
    use ValueType::*;
    [I32, U32, I64, U64, F32, F64, Bool, String]
};

pub(super) fn is_held(value: &Value) -> bool {
    match value {
        Value::List(items) if items.iter().all(|item| item.as_list().is_some()) => items.iter().all(is_held),
        Value::List(items) => type_of_items(items, None).is_some(),
        _ => of_one(value, None).is_some(),
    }
}

/// `value` in the `former` type of its key if it fits that, or else in the first that holds it exactly.
pub(super) fn of_one(value: &Value, former: Option<ValueType>) -> Option<Typed<'_>> {
    let kept = former.and_then(|former| convert(value, former));
    kept.or_else(|| FOR_ONE.into_iter().find_map(|value_type| exactly(value, value_type)))
}

/// As [`of_one`], for the items of a list that holds no list.
pub(super) fn of_items(items: &[Value], former: Option<ValueType>) -> Option<(ValueType, Vec<Typed<'_>>)> {
    let item_type = type_of_items(items, former)?;
    Some((item_type, items.iter().filter_map(|item| convert(item, item_type)).collect()))
}

fn type_of_items(items: &[Value], former: Option<ValueType>) -> Option<ValueType> {
    let kept = former.filter(|&former| items.iter().all(|item| convert(item, former).is_some()));
    kept.or_else(|| {
        FOR_ITEMS.into_iter().find(|&item_type| items.iter().all(|item| exactly(item, item_type).is_some()))
    })
}

fn exactly(value: &Value, value_type: ValueType) -> Option<Typed<'_>> {
    convert(value, value_type).filter(|typed| match (typed.as_float(), value) {
        (Some(converted), Value::Float(given)) => converted == *given || given.is_nan(),
        (converted, _) => converted.is_none(),
    })
}

/// Only a float may be rounded.
fn convert(value: &Value, value_type: ValueType) -> Option<Typed<'_>> {
    let integer = || match value {
        Value::BigInt(digits) => digits.parse::<i128>().ok(),
        _ => value.as_i64().map(i128::from),
    };
    Some(match (value_type, value) {
        (ValueType::U8, _) => Typed::U8(integer()?.try_into().ok()?),
        (ValueType::I8, _) => Typed::I8(integer()?.try_into().ok()?),
        (ValueType::U16, _) => Typed::U16(integer()?.try_into().ok()?),
        (ValueType::I16, _) => Typed::I16(integer()?.try_into().ok()?),
        (ValueType::U32, _) => Typed::U32(integer()?.try_into().ok()?),
        (ValueType::I32, _) => Typed::I32(integer()?.try_into().ok()?),
        (ValueType::U64, _) => Typed::U64(integer()?.try_into().ok()?),
        (ValueType::I64, _) => Typed::I64(integer()?.try_into().ok()?),
        (ValueType::F32, _) => {
            Typed::F32(value.as_f64().filter(|wide| (*wide as f32).is_finite() == wide.is_finite())? as f32)
        }
        (ValueType::F64, _) => Typed::F64(value.as_f64()?),
        (ValueType::Bool, Value::Bool(truth)) => Typed::Bool(*truth),
        (ValueType::String, Value::Str(text)) => Typed::String(text.as_str().into()),
        (ValueType::String, Value::Bytes(bytes)) => Typed::String(bytes.as_slice().into()),
        _ => return None,
    })
}
