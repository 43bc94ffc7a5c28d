//! A pickled object with its nesting. Values refer to each other by position, so cycles cost nothing and
//! dropping never recurses.

use std::ops::Range;

use super::{Array, KeyPath};
use crate::view::View;
use crate::{DType, Result};

/// What a builder makes of pickles.
#[derive(Default)]
pub(crate) enum Reading {
    #[default]
    Names,
    /// The first becomes a tree.
    Tree,
    /// It has, and nothing more is wanted.
    Grown(Box<Slots>),
}

#[derive(Default)]
pub(crate) struct Slots {
    /// The root is the first.
    pub(crate) slots: Vec<Slot>,
    /// Where each was first met.
    pub(crate) origins: Vec<Origin>,
    pub(crate) storages: Vec<SavedStorage>,
    /// How many bytes of the file the save took.
    pub(crate) saved_len: u64,
}

pub(crate) type Links = Box<[u32]>;
pub(crate) type LinkedPairs = Box<[[u32; 2]]>;

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// It always has a lower position. The root's is the root.
    pub(crate) holder: u32,
    pub(crate) key: Label,
}

#[derive(Clone, Copy)]
pub(crate) enum Label {
    None,
    Index(u32),
    /// The slot that is the key.
    Slot(u32),
}

pub(crate) enum Slot {
    None,
    Bool(bool),
    Int(i64),
    BigInt(Box<[u8]>),
    Float(f64),
    Complex([f64; 2]),
    Str(Box<str>),
    SurrogateStr(Box<[u8]>),
    Python2Str(Box<[u8]>),
    Bytes(Box<[u8]>),
    ByteArray(Box<[u8]>),
    Name(Box<str>),
    Device(Box<str>),
    Tuple(Links),
    List(Links),
    Set(Links),
    FrozenSet(Links),
    Size(Links),
    Dict(LinkedPairs),
    Counter(LinkedPairs),
    /// Entries and attributes.
    OrderedDict(Box<[LinkedPairs; 2]>),
    Object(Box<ObjectSlot>),
    Tensor(Box<TensorSlot>),
    Storage(Box<TypedStorage>),
    Array(Box<Array>),
    Scalar(Box<Array>),
}

#[derive(Default)]
pub(crate) struct ObjectSlot {
    /// The slot of its name.
    pub(crate) class: u32,
    pub(crate) arguments: Links,
    pub(crate) keywords: LinkedPairs,
    pub(crate) attributes: LinkedPairs,
    pub(crate) state: Option<u32>,
    pub(crate) items: Links,
    pub(crate) entries: LinkedPairs,
}

pub(crate) struct TensorSlot {
    /// An error here costs only those who ask for its values.
    pub(crate) array: Result<Array>,
    pub(crate) form: FormSlot,
    pub(crate) is_parameter: bool,
    pub(crate) requires_grad: bool,
    pub(crate) attributes: LinkedPairs,
}

impl TensorSlot {
    pub(crate) fn new(array: Result<Array>, form: FormSlot) -> Self {
        Self { array, form, is_parameter: false, requires_grad: false, attributes: Box::default() }
    }
}

pub(crate) enum FormSlot {
    Strided(Strided),
    Composite(Composite, Links),
}

/// A tensor that is made of other nodes. Each kind names them in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Composite {
    /// Storage, offset, shape, strides, scheme, scales, zero points, and the axis if it has one.
    Quantized,
    /// Layout, one or two tensors of indices, values, shape, and perhaps whether it is coalesced.
    Sparse,
    /// A flat buffer, and tensors of the shapes, strides and offsets of its components.
    Nested,
    /// Values, offsets, lengths or `None`, and the ragged axis.
    Jagged,
    /// Type, shape and strides of a tensor without data.
    Meta,
    /// A copy on the host, and the type and the device, such as XLA, of the original.
    Moved,
}

/// Where the elements of an ordinary tensor lie, exactly as it was saved. It is within its storage.
#[derive(Clone, Debug)]
pub struct Strided {
    pub(crate) storage: usize,
    pub(crate) dtype: DType,
    pub(crate) offset: usize,
    /// The shape, then the strides.
    pub(crate) dims: Box<[usize]>,
    pub(crate) is_conjugated: bool,
    pub(crate) is_negated: bool,
}

impl Strided {
    /// All of a storage that holds the elements of `view` in row-major order.
    pub(crate) fn row_major(storage: usize, view: &View) -> Self {
        let dims = [view.shape(), &crate::view::row_major_strides(view.shape())].concat().into();
        Self { storage, dtype: view.dtype(), offset: 0, dims, is_conjugated: false, is_negated: false }
    }

    /// A position in [`Tree::storages`](crate::Tree::storages).
    pub fn storage(&self) -> usize {
        self.storage
    }

    /// The type of its elements, which the offset and the strides count.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where its first element lies.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.dims[..self.dims.len() / 2]
    }

    /// The stride of each axis.
    pub fn strides(&self) -> &[usize] {
        &self.dims[self.dims.len() / 2..]
    }

    /// Whether its values are the complex conjugates of what is stored.
    pub fn is_conjugated(&self) -> bool {
        self.is_conjugated
    }

    /// Whether its values are the negatives of what is stored.
    pub fn is_negated(&self) -> bool {
        self.is_negated
    }
}

/// A storage that is a value of its own.
#[derive(Clone, Debug)]
pub struct TypedStorage {
    pub(crate) storage: usize,
    pub(crate) dtype: &'static str,
    pub(crate) bytes: Range<usize>,
}

impl TypedStorage {
    /// A position in [`Tree::storages`](crate::Tree::storages).
    pub fn storage(&self) -> usize {
        self.storage
    }

    /// PyTorch's name for the type of its elements, such as `"float32"` or `"qint8"`.
    pub fn dtype(&self) -> &'static str {
        self.dtype
    }

    /// The bytes of that storage that it spans. Since PyTorch 0.4 these are all.
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }
}

pub(crate) struct SavedStorage {
    pub(crate) data: View,
    pub(crate) device: Box<str>,
}

impl Slots {
    /// The keys by which a slot was first reached. A long one is cut, since one string can be every key.
    pub(crate) fn path(&self, mut position: u32) -> KeyPath {
        let mut keys = Vec::new();
        while position > 0 {
            let origin = self.origins[position as usize];
            keys.push(origin.key);
            position = origin.holder;
        }
        let mut path = KeyPath::default();
        for key in keys.into_iter().rev() {
            match key {
                Label::None => {}
                Label::Index(index) => path.push(index),
                Label::Slot(key) => match &self.slots[key as usize] {
                    Slot::Str(text) => path.push(format_args!("{text:.1000}")),
                    Slot::Python2Str(bytes) => {
                        path.push(String::from_utf8_lossy(&bytes[..bytes.len().min(1000)]));
                    }
                    Slot::Int(number) => path.push(number),
                    _ => path.push("<key>"),
                },
            }
        }
        path
    }
}
