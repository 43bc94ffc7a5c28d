//! Pickled values as metadata, as keys, and as the numbers that describe an array.

use std::borrow::Cow;

use pickle_vm::{Global, Items, Kind};

use crate::error::error;
use crate::view::{Dims, axis_len, check_rank};
use crate::{Error, Result, Value};

/// Text from bytes that carry no encoding, as Python 2's strings: UTF-8 if they are, else Latin-1.
pub(crate) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), Cow::Borrowed)
}

/// Module and name, with the module as Python 3 calls it.
pub(crate) fn python3(global: Global<'_>) -> (&str, &str) {
    let module = match global.module() {
        "__builtin__" => "builtins",
        "copy_reg" => "copyreg",
        module => module,
    };
    (module, global.name())
}

pub(crate) fn qualified(global: Global<'_>) -> String {
    let (module, name) = python3(global);
    format!("{module}.{name}")
}

/// `None` for whatever holds other values.
pub(crate) fn scalar(kind: &Kind<'_>) -> Option<Value> {
    Some(match *kind {
        Kind::None => Value::None,
        Kind::Bool(value) => Value::Bool(value),
        Kind::Int(value) => Value::Int(value),
        Kind::BigInt(value) => Value::BigInt(value.to_string()),
        Kind::Float(value) => Value::Float(value),
        Kind::Str(text) => Value::Str(text.to_owned()),
        Kind::Python2Str(bytes) => Value::Str(text_of(bytes).into_owned()),
        Kind::Bytes(bytes) | Kind::ByteArray(bytes) => Value::Bytes(bytes.to_vec()),
        Kind::Global(global) => Value::Str(qualified(global)),
        Kind::Extension(code) => Value::Str(format!("<extension {code}>")),
        _ => return None,
    })
}

pub(crate) fn is_scalar(kind: &Kind<'_>) -> bool {
    !matches!(
        kind,
        Kind::Tuple(_)
            | Kind::List(_)
            | Kind::Set(_)
            | Kind::FrozenSet(_)
            | Kind::Dict(_)
            | Kind::Object(_)
            | Kind::Persistent(_)
            | Kind::Buffer(_)
    )
}

/// The bytes that making the scalar copies, at least.
pub(crate) fn text_len(kind: &Kind<'_>) -> usize {
    match *kind {
        Kind::Str(text) => text.len(),
        Kind::Python2Str(bytes) | Kind::Bytes(bytes) | Kind::ByteArray(bytes) => bytes.len(),
        Kind::Global(global) => global.module().len() + global.name().len(),
        _ => 0,
    }
}

/// What making the scalar costs, in steps.
pub(crate) fn cost(kind: &Kind<'_>) -> usize {
    // Printing a big integer is far slower than copying its bytes.
    if let Kind::BigInt(value) = kind { value.as_le_bytes().len() } else { 0 }
}

/// Whether there are items, and they are all `int`, all `float`, all `bool` or all `str`.
pub(crate) fn are_alike<'p>(mut items: impl Iterator<Item = pickle_vm::Value<'p>>) -> bool {
    let class = |item: pickle_vm::Value<'_>| match item.kind() {
        Kind::Int(_) | Kind::BigInt(_) => Some("int"),
        Kind::Float(_) => Some("float"),
        Kind::Bool(_) => Some("bool"),
        Kind::Str(_) | Kind::Python2Str(_) => Some("str"),
        _ => None,
    };
    items.next().and_then(class).is_some_and(|first| items.all(|item| class(item) == Some(first)))
}

#[inline]
pub(crate) fn size(value: pickle_vm::Value<'_>, what: &str) -> Result<usize> {
    axis_len(size_in_file(value, what)?)
}

#[inline]
pub(crate) fn size_in_file(value: pickle_vm::Value<'_>, what: &str) -> Result<u64> {
    value.as_i64().and_then(|number| u64::try_from(number).ok()).ok_or_else(|| not_a_size(value, what))
}

#[cold]
fn not_a_size(value: pickle_vm::Value<'_>, what: &str) -> Error {
    match value.kind() {
        Kind::Int(number) if number < 0 => error!(Malformed, "{what} is negative: {number}"),
        Kind::Int(_) | Kind::BigInt(_) => error!(Malformed, "{what} is too large, and overflows"),
        _ => error!(Malformed, "{what} is not an integer"),
    }
}

/// The items of a tuple, a list, or a call that receives one, as a subclass of `tuple` does.
pub(crate) fn sequence(value: pickle_vm::Value<'_>) -> Option<Items<'_>> {
    value.as_sequence().or_else(|| value.as_object()?.arguments().get(0)?.as_sequence())
}

pub(crate) fn sizes(value: pickle_vm::Value<'_>, what: &str) -> Result<Dims> {
    let items = sequence(value).ok_or_else(|| error!(Malformed, "{what} is not in a tuple"))?;
    check_rank(items.len())?;
    let mut sizes = Dims::new();
    for item in items {
        sizes.push(size(item, what)?);
    }
    Ok(sizes)
}
