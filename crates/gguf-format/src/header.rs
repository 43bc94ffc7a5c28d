//! What a file says about itself.

use std::ops::Range;

use foldhash::HashMap;

use crate::{ByteOrder, TensorType, Text, Value};

/// The first bytes of every file, in either byte order.
pub const MAGIC: [u8; 4] = *b"GGUF";

pub(crate) const ALIGNMENT_KEY: &str = "general.alignment";
pub(crate) const DEFAULT_ALIGNMENT: u64 = 32;

/// The alignment that a value of [`ALIGNMENT_KEY`] stands for, or why it is none.
pub(crate) fn alignment_of(value: &Value<'_>) -> Result<u64, String> {
    match *value {
        Value::U32(alignment) if alignment.is_power_of_two() => Ok(alignment.into()),
        Value::U32(alignment) => Err(format!("the alignment {alignment} is not a power of two")),
        _ => Err(format!("the alignment has the type {}, not uint32", value.value_type())),
    }
}

/// The metadata and the table of tensors of one file.
#[derive(Clone, Debug)]
pub struct Header<'a> {
    pub(crate) version: u32,
    pub(crate) byte_order: ByteOrder,
    pub(crate) alignment: u64,
    pub(crate) len: usize,
    pub(crate) metadata: Vec<(Text<'a>, Value<'a>)>,
    pub(crate) tensors: Vec<TensorInfo<'a>>,
    pub(crate) positions_by_key: HashMap<&'a [u8], usize>,
    pub(crate) positions_by_name: HashMap<&'a [u8], usize>,
}

impl<'a> Header<'a> {
    /// The version of the format: 1, 2 or 3.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The order of bytes in its numbers.
    pub fn byte_order(&self) -> ByteOrder {
        self.byte_order
    }

    /// What the positions of tensors are multiples of.
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// The bytes from the start of the file to the end of the table of tensors.
    pub fn byte_len(&self) -> usize {
        self.len
    }

    /// The keys and their values, in file order.
    pub fn metadata(&self) -> &[(Text<'a>, Value<'a>)] {
        &self.metadata
    }

    /// The value of this key.
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.positions_by_key.get(key.as_bytes()).map(|&position| self.metadata[position].1)
    }

    /// The tensors, in the order of the table.
    pub fn tensors(&self) -> &[TensorInfo<'a>] {
        &self.tensors
    }

    /// The tensor with this name.
    pub fn tensor(&self, name: &str) -> Option<&TensorInfo<'a>> {
        self.positions_by_name.get(name.as_bytes()).map(|&position| &self.tensors[position])
    }
}

/// What a tensor is, and where its data lies.
#[derive(Clone, Debug)]
pub struct TensorInfo<'a> {
    pub(crate) name: Text<'a>,
    pub(crate) shape: Vec<u64>,
    pub(crate) type_id: u32,
    pub(crate) offset: u64,
    /// Not known for an unknown type.
    pub(crate) byte_len: Option<u64>,
    /// For an unknown type, the bytes up to the next tensor, if they are certain to be its own.
    pub(crate) room: Option<u64>,
}

impl<'a> TensorInfo<'a> {
    /// Its name.
    pub fn name(&self) -> Text<'a> {
        self.name
    }

    /// The values along each axis, in NumPy's order: `[rows, columns]`. The file has them in reverse.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Its type, if this crate knows it.
    ///
    /// Forks give ggml's numbers to other blocks. So a number is also unknown throughout a file in which a tensor
    /// of that type would run into the next one.
    pub fn tensor_type(&self) -> Option<TensorType> {
        self.byte_len.and(TensorType::from_id(self.type_id))
    }

    /// The number of its type in the file.
    pub fn type_id(&self) -> u32 {
        self.type_id
    }

    /// Where its data lies, counted from the start of the file, and within it. `None` for an unknown type.
    pub fn range(&self) -> Option<Range<u64>> {
        Some(self.offset..self.offset + self.byte_len?)
    }

    /// Where the data of an unknown type lies, with its padding, which is enough to copy it. `None` for a known
    /// type, and unless the file's tensors follow each other as ggml lays them out.
    pub fn padded_range(&self) -> Option<Range<u64>> {
        Some(self.offset..self.offset + self.room?)
    }

    /// Its data within the bytes of the whole file. `None` for an unknown type, or if `file` is too short.
    pub fn data<'f>(&self, file: &'f [u8]) -> Option<&'f [u8]> {
        let Range { start, end } = self.range()?;
        file.get(usize::try_from(start).ok()?..usize::try_from(end).ok()?)
    }
}
