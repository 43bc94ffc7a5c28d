//! Values into the caller's own types, through `serde`.

use std::cell::Cell;

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::{Dict, Items, Kind, Object, Value};

/// `serde` recurses, and a pickle may hold a cycle.
const MAX_DEPTH: usize = 128;
/// Shared values are unfolded, so a short pickle can stand for any amount. One value, or one byte of text, costs 1.
const LEAST_BUDGET: usize = 1 << 20;
const BUDGET_PER_BYTE: usize = 64;

impl<'p> Value<'p> {
    /// Builds any type that `serde` can deserialize. Strings and bytes may be borrowed.
    ///
    /// An object stands for the one thing that it received: entries, as an `OrderedDict`; items, as a `deque`; a state,
    /// as a dataclass; or arguments, as a named tuple. A single argument stands alone, as for an `Enum`. A global is
    /// its qualified name.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    ///
    /// let pickle = pickle_vm::Pickle::parse(b"}K\x07]K\x01aK\x02as.")?; // {7: [1, 2]}
    /// let steps: BTreeMap<u8, Vec<u32>> = pickle.root().deserialize()?;
    /// assert_eq!(steps[&7], [1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the value does not fit the type; if it is nested over 128 deep, or shares so much that it unfolds to over
    /// 64 times the pickle's size; and for a reference to something outside the pickle.
    pub fn deserialize<T: Deserialize<'p>>(self) -> Result<T, Error> {
        let budget = Cell::new(self.arena.input.len().saturating_mul(BUDGET_PER_BYTE).max(LEAST_BUDGET));
        T::deserialize(Source { value: self, depth: 0, budget: &budget })
    }
}

#[derive(Clone, Copy)]
struct Source<'p, 'b> {
    value: Value<'p>,
    depth: usize,
    budget: &'b Cell<usize>,
}

impl<'p, 'b> Source<'p, 'b> {
    fn inner(self, value: Value<'p>) -> Self {
        Self { value, depth: self.depth + 1, ..self }
    }

    fn charge(self, cost: usize) -> Result<(), Error> {
        if self.depth > MAX_DEPTH {
            return Err(Error::custom(format_args!(
                "values are nested over {MAX_DEPTH} deep, or in a cycle"
            )));
        }
        let left = self.budget.get().checked_sub(cost.saturating_add(1));
        left.map(|left| self.budget.set(left))
            .ok_or_else(|| Error::custom("shared values unfold to too many"))
    }

    /// The same, or what it stands for if it is an object that only wraps another value.
    fn unwrapped(mut self) -> Result<Self, Error> {
        self.charge(0)?;
        while let Some(object) = self.value.as_object() {
            let Content::One(value) = content(object)? else { break };
            self = self.inner(value);
            self.charge(0)?;
        }
        Ok(self)
    }

    fn items<V: Visitor<'p>>(self, items: Items<'p>, visitor: V) -> Result<V::Value, Error> {
        self.charge(items.len())?;
        SeqDeserializer::new(items.map(|item| self.inner(item))).deserialize_any(visitor)
    }

    fn entries(
        self,
        dict: Dict<'p>,
    ) -> Result<MapDeserializer<'p, impl Iterator<Item = (Self, Self)>, Error>, Error> {
        self.charge(dict.assignments().len())?;
        Ok(MapDeserializer::new(dict.iter().map(move |(key, value)| (self.inner(key), self.inner(value)))))
    }
}

enum Content<'p> {
    Entries(Dict<'p>),
    Items(Items<'p>),
    One(Value<'p>),
}

/// The state beside entries or items is of the container itself, such as the `_metadata` of PyTorch's state dicts.
fn content(object: Object<'_>) -> Result<Content<'_>, Error> {
    let arguments = object.arguments();
    Ok(match object.state() {
        _ if object.keywords().is_some_and(|keywords| !keywords.is_empty()) || object.states().len() > 1 => {
            return Err(Error::custom(
                "an object that takes keywords, or several states, stands for no one value",
            ));
        }
        _ if !object.entries().is_empty() => Content::Entries(object.entries()),
        _ if !object.items().is_empty() => Content::Items(object.items()),
        Some(state) => Content::One(state),
        None if arguments.is_empty() => Content::Entries(object.entries()),
        None => match arguments.get(0).filter(|_| arguments.len() == 1) {
            Some(only) => Content::One(only),
            None => Content::Items(arguments),
        },
    })
}

fn wide_integer(bytes: &[u8]) -> Option<i128> {
    let mut wide = [if bytes.last()? & 0x80 == 0 { 0 } else { 0xff }; 16];
    wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(i128::from_le_bytes(wide))
}

impl<'p> IntoDeserializer<'p> for Source<'p, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'p> Deserializer<'p> for Source<'p, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'p>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.unwrapped()?;
        if let Some(text) = this.value.as_str() {
            return this.charge(text.len()).and_then(|()| visitor.visit_borrowed_str(text));
        }
        match this.value.kind() {
            Kind::None => visitor.visit_unit(),
            Kind::Bool(value) => visitor.visit_bool(value),
            Kind::Int(value) => visitor.visit_i64(value),
            Kind::BigInt(value) => match wide_integer(value.as_le_bytes()) {
                Some(wide) if u64::try_from(wide).is_ok() => visitor.visit_u64(wide as u64),
                Some(wide) => visitor.visit_i128(wide),
                None => Err(Error::custom("an integer has more than 128 bits")),
            },
            Kind::Float(value) => visitor.visit_f64(value),
            Kind::Python2Str(bytes) | Kind::Bytes(bytes) | Kind::ByteArray(bytes) => {
                this.charge(bytes.len()).and_then(|()| visitor.visit_borrowed_bytes(bytes))
            }
            Kind::Tuple(items) | Kind::List(items) | Kind::Set(items) | Kind::FrozenSet(items) => {
                this.items(items, visitor)
            }
            Kind::Dict(dict) => this.entries(dict)?.deserialize_any(visitor),
            Kind::Global(global) => {
                this.charge(global.module().len() + global.name().len())?;
                visitor.visit_string(format!("{}.{}", global.module(), global.name()))
            }
            Kind::Object(object) => match content(object)? {
                Content::Entries(dict) => this.entries(dict)?.deserialize_any(visitor),
                Content::Items(items) => this.items(items, visitor),
                Content::One(value) => this.inner(value).deserialize_any(visitor),
            },
            _ => Err(Error::custom("a value refers to something outside the pickle")),
        }
    }

    fn deserialize_option<V: Visitor<'p>>(self, visitor: V) -> Result<V::Value, Error> {
        self.charge(0)?;
        if self.value.is_none() { visitor.visit_none() } else { visitor.visit_some(self.inner(self.value)) }
    }

    fn deserialize_newtype_struct<V: Visitor<'p>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.charge(0)?;
        visitor.visit_newtype_struct(self.inner(self.value))
    }

    /// A variant is its name, or a dict of one entry.
    fn deserialize_enum<V: Visitor<'p>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        let this = self.unwrapped()?;
        match (this.value.as_str(), this.value.as_dict()) {
            (Some(name), _) => visitor.visit_enum(name.into_deserializer()),
            (_, Some(dict)) if dict.assignments().len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(this.entries(dict)?))
            }
            _ => this.deserialize_any(visitor),
        }
    }

    /// What the type does not ask for may be anything, such as a tensor.
    fn deserialize_ignored_any<V: Visitor<'p>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'p>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map struct identifier
    }
}
