//! Handles onto the values of an evaluated pickle.

mod big_int;
#[cfg(feature = "serde")]
mod deserialize;
mod dict;
mod equality;
mod items;
mod object;
mod print;

pub use big_int::BigInt;
pub use dict::{Dict, Pairs};
pub use items::Items;
pub use object::{Global, Object};

use crate::arena::{Arena, Blob, Container, Node, Packed, Slot};
use crate::opcode::parse;
use crate::{Id, Opcode};

/// A Python value. It prints like Python's `repr`, abbreviated if it is very deep or large.
#[derive(Clone, Copy)]
pub struct Value<'p> {
    arena: &'p Arena<'p>,
    id: Id,
}

/// What a [`Value`] is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Kind<'p> {
    /// `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int` that fits 64 bits.
    Int(i64),
    /// Any other `int`.
    BigInt(BigInt<'p>),
    /// A `float`.
    Float(f64),
    /// A `str`. A surrogate, which Rust's strings cannot hold, is spelled out as `\udc80`.
    Str(&'p str),
    /// A `str` of Python 2, which may be text in any encoding, or binary data.
    Python2Str(&'p [u8]),
    /// A `bytes`.
    Bytes(&'p [u8]),
    /// A `bytearray`.
    ByteArray(&'p [u8]),
    /// A `tuple`.
    Tuple(Items<'p>),
    /// A `list`.
    List(Items<'p>),
    /// A `set`, as its items were added.
    Set(Items<'p>),
    /// A `frozenset`, as its items were added.
    FrozenSet(Items<'p>),
    /// A `dict`.
    Dict(Dict<'p>),
    /// A class, a function or another name that Python would import.
    Global(Global<'p>),
    /// A global that is known only by its code in `copyreg`'s extension registry.
    Extension(i32),
    /// A reference to something outside the pickle, by the key that the pickler gave it.
    Persistent(Value<'p>),
    /// The out-of-band buffer with this index, counting from 0.
    Buffer(usize),
    /// What Python would get from a call, which is recorded and never made.
    Object(Object<'p>),
}

#[inline]
fn literal_int(code: &[u8]) -> Option<i64> {
    let (rest, opcode) = parse::byte(code).ok()?;
    Some(match Opcode(opcode) {
        Opcode::BININT1 => parse::byte(rest).ok()?.1.into(),
        Opcode::BININT2 => parse::uint2(rest).ok()?.1.into(),
        Opcode::BININT => parse::int4(rest).ok()?.1.into(),
        _ => return None,
    })
}

#[inline]
fn literal_text(code: &[u8]) -> Option<&str> {
    std::str::from_utf8(literal_text_bytes(code)?).ok()
}

#[inline]
fn literal_text_bytes(code: &[u8]) -> Option<&[u8]> {
    let (rest, opcode) = parse::byte(code).ok()?;
    let (_, bytes) = match Opcode(opcode) {
        Opcode::SHORT_BINUNICODE => parse::counted1(rest).ok()?,
        Opcode::BINUNICODE => parse::counted4(rest).ok()?,
        _ => return None,
    };
    Some(bytes)
}

// The accessors that a reader of checkpoints calls most do not go through `kind`, which is three times
// the work.
impl<'p> Value<'p> {
    pub(crate) fn new(arena: &'p Arena<'p>, id: Id) -> Self {
        Self { arena, id }
    }

    /// Equal for two values of one pickle exactly if they are the same object.
    pub fn id(self) -> Id {
        self.id
    }

    /// What this value is, with its contents.
    #[inline]
    pub fn kind(self) -> Kind<'p> {
        let arena = self.arena;
        let node = match arena.slot(self.id) {
            Slot::Literal(offset) => return self.literal(offset),
            Slot::Node(node) => *node,
        };
        match node {
            Node::FarLiteral(Packed(offset)) => self.literal(offset),
            Node::Bool(value) => Kind::Bool(value),
            Node::Int(value) => Kind::Int(value.0),
            Node::Float(value) => Kind::Float(value.0),
            Node::Text(index) => Kind::Str(&arena.texts[index as usize]),
            Node::Python2Text(index) => Kind::Python2Str(arena.texts[index as usize].as_bytes()),
            Node::Blob(kind, index) => {
                let bytes = &*arena.blobs[index as usize];
                match kind {
                    Blob::Bytes => Kind::Bytes(bytes),
                    Blob::ByteArray => Kind::ByteArray(bytes),
                    Blob::Python2Str => Kind::Python2Str(bytes),
                    Blob::Long => Kind::BigInt(BigInt(bytes)),
                }
            }
            Node::Container(kind, span) => {
                let items = Items::new(arena, arena.linked(span));
                match kind {
                    Container::Tuple => Kind::Tuple(items),
                    Container::List => Kind::List(items),
                    Container::Set => Kind::Set(items),
                    Container::FrozenSet => Kind::FrozenSet(items),
                    Container::Dict => Kind::Dict(Dict::new(arena, arena.linked(span))),
                }
            }
            Node::Global { module, name, .. } => Kind::Global(Global::new(arena, module, name)),
            Node::Extension(code) => Kind::Extension(code),
            Node::Persistent(key) => Kind::Persistent(Value::new(arena, key)),
            Node::Buffer(index) => Kind::Buffer(index as usize),
            Node::Call { callable, arguments } => Kind::Object(Object::of_call(self, callable, arguments)),
            Node::Record(index) => Kind::Object(Object::of_record(self, &arena.records[index as usize])),
        }
    }

    /// Decodes the opcode at `offset`, which the evaluator has already found sound.
    fn literal(self, offset: usize) -> Kind<'p> {
        let code = &self.arena.input[offset..];
        match Opcode(code[0]) {
            Opcode::NONE => Kind::None,
            Opcode::NEWTRUE => Kind::Bool(true),
            Opcode::NEWFALSE => Kind::Bool(false),
            Opcode::EMPTY_TUPLE => Kind::Tuple(Items::new(self.arena, &[])),
            Opcode::BINFLOAT => parse::float8(&code[1..]).map_or(Kind::None, |(_, value)| Kind::Float(value)),
            _ => literal_int(code)
                .map(Kind::Int)
                .or_else(|| literal_text(code).map(Kind::Str))
                .unwrap_or(Kind::None),
        }
    }

    #[inline(always)]
    pub(crate) fn is_tuple(self) -> bool {
        match self.arena.slot(self.id) {
            Slot::Node(Node::Container(kind, _)) => *kind == Container::Tuple,
            Slot::Literal(offset) => Opcode(self.arena.input[offset]) == Opcode::EMPTY_TUPLE,
            Slot::Node(_) => false,
        }
    }

    /// The bytes of a `str` or a Python 2 `str`, without checking again that they are UTF-8.
    #[inline]
    fn text_bytes(self) -> Option<&'p [u8]> {
        match self.arena.slot(self.id) {
            Slot::Literal(offset) => literal_text_bytes(&self.arena.input[offset..]),
            Slot::Node(_) => self.as_str().map(str::as_bytes),
        }
    }

    /// Whether this is `None`.
    pub fn is_none(self) -> bool {
        matches!(self.kind(), Kind::None)
    }

    /// The value of a `bool`.
    pub fn as_bool(self) -> Option<bool> {
        if let Kind::Bool(value) = self.kind() { Some(value) } else { None }
    }

    /// The value of an `int` that fits.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match self.arena.slot(self.id) {
            Slot::Literal(offset) => literal_int(&self.arena.input[offset..]),
            Slot::Node(Node::Int(value)) => Some(value.0),
            Slot::Node(_) => None,
        }
    }

    /// The value of a `float`.
    pub fn as_f64(self) -> Option<f64> {
        if let Kind::Float(value) = self.kind() { Some(value) } else { None }
    }

    /// The text of a `str`, or of a Python 2 `str` that is UTF-8.
    #[inline]
    pub fn as_str(self) -> Option<&'p str> {
        match self.arena.slot(self.id) {
            Slot::Literal(offset) => literal_text(&self.arena.input[offset..]),
            Slot::Node(Node::Text(index) | Node::Python2Text(index)) => {
                Some(&self.arena.texts[*index as usize])
            }
            Slot::Node(_) => None,
        }
    }

    /// The bytes of a `str` that has surrogates, which Python decodes with `surrogatepass`. Protocol 0 has none.
    pub fn as_surrogate_bytes(self) -> Option<&'p [u8]> {
        let Node::Text(index) = self.arena.node(self.id)? else { return None };
        let all = &self.arena.surrogates;
        all.binary_search_by_key(&index, |(index, _)| *index).ok().map(|found| all[found].1)
    }

    /// The contents of a `bytes`, a `bytearray` or a Python 2 `str`.
    pub fn as_bytes(self) -> Option<&'p [u8]> {
        match self.kind() {
            Kind::Bytes(bytes) | Kind::ByteArray(bytes) | Kind::Python2Str(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The items of a `tuple` or a `list`.
    #[inline]
    pub fn as_sequence(self) -> Option<Items<'p>> {
        match self.arena.node(self.id) {
            Some(Node::Container(Container::Tuple | Container::List, span)) => {
                Some(Items::new(self.arena, self.arena.linked(span)))
            }
            _ => self.is_tuple().then(|| Items::new(self.arena, &[])),
        }
    }

    /// The entries of a `dict`, or of an object that received some, such as an `OrderedDict`.
    pub fn as_dict(self) -> Option<Dict<'p>> {
        match self.kind() {
            Kind::Dict(dict) => Some(dict),
            Kind::Object(object) => Some(object.entries()).filter(|entries| !entries.is_empty()),
            _ => None,
        }
    }

    /// The name of a global.
    #[inline]
    pub fn as_global(self) -> Option<Global<'p>> {
        let Node::Global { module, name, .. } = self.arena.node(self.id)? else { return None };
        Some(Global::new(self.arena, module, name))
    }

    /// The record of a call.
    #[inline]
    pub fn as_object(self) -> Option<Object<'p>> {
        if let Kind::Object(object) = self.kind() { Some(object) } else { None }
    }

    /// `self[index]`, for a `tuple` or a `list`.
    pub fn index(self, index: usize) -> Option<Value<'p>> {
        self.as_sequence()?.get(index)
    }

    /// `self[key]`, for anything that [`as_dict`](Self::as_dict) accepts. Searches linearly.
    pub fn get(self, key: &str) -> Option<Value<'p>> {
        self.as_dict()?.get(key)
    }

    /// As [`get`](Self::get), for an integer key.
    pub fn get_int(self, key: i64) -> Option<Value<'p>> {
        self.as_dict()?.get_int(key)
    }
}

/// Whether the value is a string with this text.
impl PartialEq<&str> for Value<'_> {
    #[inline]
    fn eq(&self, text: &&str) -> bool {
        self.text_bytes() == Some(text.as_bytes())
    }
}
