//! When two keys of a dict are the same key.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use crate::{Id, Kind, Value};

/// A tuple can unfold into exponentially many values. Past this many, a key equals only itself.
const MAX_PARTS: usize = 64;
/// The memo can repeat a long string for two bytes a time, so such a one is hashed only once.
const LONG: usize = 256;

/// Compares as Python does, so that `1`, `1.0` and `True` are one key. Objects compare by identity.
#[derive(PartialEq, Eq, Hash)]
enum Key<'p> {
    None,
    Int(i64),
    BigInt(&'p [u8]),
    Float(u64),
    Text(&'p [u8]),
    Bytes(&'p [u8]),
    Global(Box<[&'p str; 2]>),
    /// The start of a tuple of this length, within `Parts`.
    Tuple(usize),
    Parts(Box<[Key<'p>]>),
    Identity(Id),
}

impl<'p> Key<'p> {
    fn shallow(value: Value<'p>) -> Self {
        if let Some(text) = value.text_bytes() {
            return Self::Text(text);
        }
        match value.kind() {
            Kind::None => Self::None,
            Kind::Bool(value) => Self::Int(value.into()),
            Kind::Int(value) => Self::Int(value),
            Kind::BigInt(value) => Self::BigInt(value.as_le_bytes()),
            Kind::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
                Self::Int(value as i64)
            }
            Kind::Float(value) if !value.is_nan() => Self::Float(value.to_bits()),

            Kind::Python2Str(bytes) => Self::Text(bytes),
            Kind::Bytes(bytes) => Self::Bytes(bytes),
            Kind::Global(global) => Self::Global(Box::new([global.module(), global.name()])),
            Kind::Tuple(items) => Self::Tuple(items.len()),
            _ => Self::Identity(value.id()),
        }
    }

    fn is_long(&self) -> bool {
        match self {
            Self::BigInt(bytes) | Self::Text(bytes) | Self::Bytes(bytes) => bytes.len() > LONG,
            Self::Global(names) => names[0].len() + names[1].len() > LONG,
            _ => false,
        }
    }

    fn of_tuple(tuple: Value<'p>) -> Self {
        let (mut parts, mut pending) = (Vec::new(), vec![tuple]);
        while let Some(value) = pending.pop() {
            parts.push(
                Some(Self::shallow(value))
                    .filter(|part| !part.is_long())
                    .unwrap_or(Self::Identity(value.id())),
            );
            if let Kind::Tuple(items) = value.kind() {
                if parts.len() + pending.len() + items.len() > MAX_PARTS {
                    return Self::Identity(tuple.id());
                }
                pending.extend(items);
            }
        }
        Self::Parts(parts.into())
    }
}

pub(super) fn equals_int(key: Value<'_>, int: i64) -> bool {
    Key::shallow(key) == Key::Int(int)
}

/// A quick test that is nearly always enough, since Python never pickles a key twice.
pub(super) fn are_surely_distinct<'p>(keys: impl Iterator<Item = Value<'p>>) -> bool {
    let hasher = RandomState::default();
    let hash = |value| match Key::shallow(value) {
        Key::Tuple(_) => hasher.hash_one(Key::of_tuple(value)),
        key if key.is_long() => 0,
        key => hasher.hash_one(key),
    };
    let mut hashes: Vec<u64> = keys.map(hash).collect();
    hashes.sort_unstable();
    hashes.windows(2).all(|pair| pair[0] != pair[1])
}

/// Numbers distinct keys in the order of their first appearance.
#[derive(Default)]
pub(super) struct Positions<'p> {
    by_key: HashMap<Key<'p>, usize>,
    of_long: HashMap<Id, usize>,
}

impl<'p> Positions<'p> {
    pub(super) fn of(&mut self, value: Value<'p>) -> usize {
        let next = self.by_key.len();
        let mut look_up = |key| *self.by_key.entry(key).or_insert(next);
        match Key::shallow(value) {
            Key::Tuple(_) => look_up(Key::of_tuple(value)),
            key @ Key::Global(_) if key.is_long() => look_up(Key::Identity(value.id())),
            key if key.is_long() => *self.of_long.entry(value.id()).or_insert_with(|| look_up(key)),
            key => look_up(key),
        }
    }
}
