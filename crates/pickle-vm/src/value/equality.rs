//! When two keys of a dict are the same key.

use std::hash::{Hash, Hasher};

use crate::{Id, Kind, Value};

/// A tuple can unfold into exponentially many values. Past this many, a key equals only itself.
const MAX_PARTS: usize = 64;

/// Compares as Python does, so that `1`, `1.0` and `True` are one key. Objects compare by identity.
pub(super) struct Key<'p>(pub(super) Value<'p>);

#[derive(PartialEq, Eq, Hash)]
enum Part<'p> {
    None,
    Int(i64),
    BigInt(&'p [u8]),
    Float(u64),
    Text(&'p [u8]),
    Bytes(&'p [u8]),
    Global(&'p str, &'p str),
    Tuple(usize),
    Identity(Id),
}

fn part(value: Value<'_>) -> Part<'_> {
    match value.kind() {
        Kind::None => Part::None,
        Kind::Bool(value) => Part::Int(value.into()),
        Kind::Int(value) => Part::Int(value),
        Kind::BigInt(value) => Part::BigInt(value.as_le_bytes()),
        Kind::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
            Part::Int(value as i64)
        }
        Kind::Float(value) if !value.is_nan() => Part::Float(value.to_bits()),
        Kind::Str(text) => Part::Text(text.as_bytes()),
        Kind::Python2Str(bytes) => Part::Text(bytes),
        Kind::Bytes(bytes) => Part::Bytes(bytes),
        Kind::Global(global) => Part::Global(global.module(), global.name()),
        Kind::Tuple(items) => Part::Tuple(items.len()),
        _ => Part::Identity(value.id()),
    }
}

fn tuple_parts(tuple: Value<'_>) -> Vec<Part<'_>> {
    let (mut parts, mut pending) = (Vec::new(), vec![tuple]);
    while let Some(value) = pending.pop() {
        parts.push(part(value));
        if let Kind::Tuple(items) = value.kind() {
            if parts.len() + pending.len() + items.len() > MAX_PARTS {
                return vec![Part::Identity(tuple.id())];
            }
            pending.extend(items);
        }
    }
    parts
}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match part(self.0) {
            Part::Tuple(_) => tuple_parts(self.0).hash(state),
            scalar => scalar.hash(state),
        }
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
            || match (part(self.0), part(other.0)) {
                (Part::Tuple(_), Part::Tuple(_)) => tuple_parts(self.0) == tuple_parts(other.0),
                (left, right) => left == right,
            }
    }
}

impl Eq for Key<'_> {}
