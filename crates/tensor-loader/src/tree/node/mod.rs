//! Handles onto the values of a tree.

mod iterators;
mod parts;

use std::fmt;

pub use self::iterators::{Items, Pairs};
pub use self::parts::{Form, Object, SavedTensor};
use super::{Tree, TypedStorage};
use crate::catalog::Array;
use crate::catalog::tree::Slot;
use crate::{Error, Tensor};

/// One value of a [`Tree`].
#[derive(Clone, Copy)]
pub struct Node<'t> {
    tree: &'t Tree,
    position: u32,
}

/// What a [`Node`] is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Kind<'t> {
    /// `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int` that fits 64 bits.
    Int(i64),
    /// Any other `int`, in two's complement, least significant byte first.
    BigInt(&'t [u8]),
    /// A `float`.
    Float(f64),
    /// A `complex`, real then imaginary.
    Complex([f64; 2]),
    /// A `str`.
    Str(&'t str),
    /// A `str` with surrogates, which Rust's strings cannot hold. Each is encoded as if it were a character.
    SurrogateStr(&'t [u8]),
    /// A `str` of Python 2, which may be text in any encoding, or binary data.
    Python2Str(&'t [u8]),
    /// A `bytes`.
    Bytes(&'t [u8]),
    /// A `bytearray`.
    ByteArray(&'t [u8]),
    /// A class, a function or a constant, such as `torch.float16`, by the name that Python would import.
    Name(&'t str),
    /// A `torch.device`, such as `cuda:0`.
    Device(&'t str),
    /// A `tuple`.
    Tuple(Items<'t>),
    /// A `list`.
    List(Items<'t>),
    /// A `set`.
    Set(Items<'t>),
    /// A `frozenset`.
    FrozenSet(Items<'t>),
    /// A `torch.Size`.
    Size(Items<'t>),
    /// A `dict`.
    Dict(Pairs<'t>),
    /// A `collections.Counter`.
    Counter(Pairs<'t>),
    /// A `collections.OrderedDict`.
    OrderedDict {
        /// Its keys and values.
        entries: Pairs<'t>,
        /// Such as the `_metadata` of a state dict.
        attributes: Pairs<'t>,
    },
    /// A `torch.Tensor` or a `torch.nn.Parameter`.
    Tensor(SavedTensor<'t>),
    /// A storage of PyTorch.
    Storage(&'t TypedStorage),
    /// An array of NumPy that holds numbers or times.
    Array(Tensor),
    /// One such number, as `numpy.float64(1)`.
    Scalar(Tensor),
    /// Anything else.
    Object(Object<'t>),
}

impl<'t> Node<'t> {
    pub(super) fn at(tree: &'t Tree, position: u32) -> Self {
        Self { tree, position }
    }

    fn other(self, position: u32) -> Self {
        Self { position, ..self }
    }

    fn linked(self, links: &'t [u32]) -> Items<'t> {
        Items { tree: self.tree, links: links.iter() }
    }

    fn paired(self, links: &'t [[u32; 2]]) -> Pairs<'t> {
        Pairs { tree: self.tree, links: links.iter() }
    }

    fn slot(self) -> &'t Slot {
        &self.tree.slots.slots[self.id()]
    }

    /// Named by the keys that first lead here.
    fn tensor_of(self, array: &Array) -> Tensor {
        Tensor::named(&self.tree.storages.context, &self.tree.slots.path(self.position), array.clone())
    }

    fn here(self, error: Error) -> Error {
        error.at(format_args!("tensor {:?}", self.name())).in_file(self.tree.storages.context.path.as_deref())
    }

    /// Its position among [`Tree::nodes`]. Two nodes with one id are the same object.
    pub fn id(self) -> usize {
        self.position as usize
    }

    /// The keys that first lead to it, joined with dots, for a message.
    pub fn name(self) -> String {
        self.tree.slots.path(self.position).text().to_owned()
    }

    /// What it is, with its contents.
    pub fn kind(self) -> Kind<'t> {
        match self.slot() {
            Slot::None => Kind::None,
            Slot::Bool(value) => Kind::Bool(*value),
            Slot::Int(value) => Kind::Int(*value),
            Slot::BigInt(bytes) => Kind::BigInt(bytes),
            Slot::Float(value) => Kind::Float(*value),
            Slot::Complex(parts) => Kind::Complex(*parts),
            Slot::Str(text) => Kind::Str(text),
            Slot::SurrogateStr(bytes) => Kind::SurrogateStr(bytes),
            Slot::Python2Str(bytes) => Kind::Python2Str(bytes),
            Slot::Bytes(bytes) => Kind::Bytes(bytes),
            Slot::ByteArray(bytes) => Kind::ByteArray(bytes),
            Slot::Name(name) => Kind::Name(name),
            Slot::Device(device) => Kind::Device(device),
            Slot::Tuple(links) => Kind::Tuple(self.linked(links)),
            Slot::List(links) => Kind::List(self.linked(links)),
            Slot::Set(links) => Kind::Set(self.linked(links)),
            Slot::FrozenSet(links) => Kind::FrozenSet(self.linked(links)),
            Slot::Size(links) => Kind::Size(self.linked(links)),
            Slot::Dict(links) => Kind::Dict(self.paired(links)),
            Slot::Counter(links) => Kind::Counter(self.paired(links)),
            Slot::OrderedDict(links) => {
                Kind::OrderedDict { entries: self.paired(&links[0]), attributes: self.paired(&links[1]) }
            }
            Slot::Tensor(slot) => Kind::Tensor(SavedTensor { node: self, slot }),
            Slot::Storage(storage) => Kind::Storage(storage),
            Slot::Array(array) => Kind::Array(self.tensor_of(array)),
            Slot::Scalar(array) => Kind::Scalar(self.tensor_of(array)),
            Slot::Object(slot) => Kind::Object(Object { node: self, slot }),
        }
    }

    /// What a sequence or a set holds, or an object that acts as a list. Any other node has none.
    pub fn items(self) -> Items<'t> {
        self.linked(match self.slot() {
            Slot::Tuple(links) | Slot::List(links) | Slot::Size(links) => links,
            Slot::Set(links) | Slot::FrozenSet(links) => links,
            Slot::Object(object) => &object.items,
            _ => &[],
        })
    }

    /// The keys and values of a dict of any class. Any other node has none.
    pub fn entries(self) -> Pairs<'t> {
        self.paired(match self.slot() {
            Slot::Dict(links) | Slot::Counter(links) => links,
            Slot::OrderedDict(links) => &links[0],
            Slot::Object(object) => &object.entries,
            _ => &[],
        })
    }

    /// The names and values of what hangs on an object, a tensor or an `OrderedDict`. Any other node has none.
    pub fn attributes(self) -> Pairs<'t> {
        self.paired(match self.slot() {
            Slot::OrderedDict(links) => &links[1],
            Slot::Tensor(tensor) => &tensor.attributes,
            Slot::Object(object) => &object.attributes,
            _ => &[],
        })
    }

    /// The entry under a string key, or else the attribute of that name. Searches linearly.
    pub fn get(self, key: &str) -> Option<Self> {
        let find = |mut pairs: Pairs<'t>| pairs.rfind(|(found, _)| found.as_str() == Some(key));
        find(self.entries()).or_else(|| find(self.attributes())).map(|(_, value)| value)
    }

    /// The item at a position, or else the entry under that integer key, as in an optimizer's `state`.
    pub fn index(self, index: usize) -> Option<Self> {
        let is_key = |key: &Self| key.as_i64().is_some_and(|key| usize::try_from(key) == Ok(index));
        self.items()
            .nth(index)
            .or_else(|| self.entries().rfind(|(key, _)| is_key(key)).map(|(_, value)| value))
    }

    /// The value of an `int` that fits.
    pub fn as_i64(self) -> Option<i64> {
        if let Slot::Int(value) = self.slot() { Some(*value) } else { None }
    }

    /// The value of a `float`.
    pub fn as_f64(self) -> Option<f64> {
        if let Slot::Float(value) = self.slot() { Some(*value) } else { None }
    }

    /// The text of a `str`, or of a Python 2 `str` that is UTF-8.
    pub fn as_str(self) -> Option<&'t str> {
        match self.slot() {
            Slot::Str(text) => Some(text),
            Slot::Python2Str(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(f)
    }
}
