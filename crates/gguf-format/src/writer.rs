//! Writing files of version 3, laid out as llama.cpp demands: in table order, each tensor padded.

use std::io::{self, Read, Write};
use std::ops::Range;

use foldhash::HashSet;

use crate::header::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT, alignment_of};
use crate::{ByteOrder, Error, MAGIC, Result, TensorType, Text, Value};

/// Collects the metadata and the table of a file. Tensor data comes later, through its [`Layout`].
#[derive(Clone, Debug)]
pub struct Writer {
    pairs: Encoder,
    keys: HashSet<Box<[u8]>>,
    names: HashSet<Box<[u8]>>,
    /// Each tensor's entry up to its offset, and the length of its data.
    tensors: Vec<(Encoder, u64)>,
    alignment: u64,
}

impl Writer {
    /// An empty file. The data that you write for it must be in the same byte order.
    pub fn new(byte_order: ByteOrder) -> Self {
        Self {
            pairs: Encoder::new(byte_order),
            keys: HashSet::default(),
            names: HashSet::default(),
            tensors: Vec::new(),
            alignment: DEFAULT_ALIGNMENT,
        }
    }

    /// Adds a key. `general.alignment` also sets the alignment of the data.
    ///
    /// # Errors
    ///
    /// If the key is there already, or an alignment is not a `u32` power of two.
    pub fn add_metadata<'a>(&mut self, key: impl Into<Text<'a>>, value: impl Into<Value<'a>>) -> Result<()> {
        let (key, value) = (key.into().as_bytes(), value.into());
        let invalid = |reason: String| Error::invalid(reason).within("key", key);
        if self.keys.contains(key) {
            return Err(invalid("it was added already".into()));
        }
        if key == ALIGNMENT_KEY.as_bytes() {
            self.alignment = alignment_of(&value).map_err(invalid)?;
        }
        self.keys.insert(key.into());
        self.pairs.string(key);
        self.pairs.u32(value.value_type() as u32);
        self.pairs.value(value);
        Ok(())
    }

    /// Adds a tensor. Its shape counts values, in NumPy's order.
    ///
    /// # Errors
    ///
    /// If the name is there already, the rows are not whole blocks, or the size overflows.
    pub fn add_tensor<'a>(
        &mut self,
        name: impl Into<Text<'a>>,
        tensor_type: TensorType,
        shape: &[u64],
    ) -> Result<()> {
        let name = name.into();
        let byte_len = tensor_type.byte_len(shape);
        let byte_len = byte_len.map_err(|reason| Error::invalid(reason).within("tensor", name.as_bytes()))?;
        self.add_tensor_by_id(name, tensor_type.id(), shape, byte_len)
    }

    /// Adds a tensor of a type that this crate need not know, whose data takes `byte_len` bytes.
    ///
    /// # Errors
    ///
    /// If the name is there already.
    pub fn add_tensor_by_id<'a>(
        &mut self,
        name: impl Into<Text<'a>>,
        type_id: u32,
        shape: &[u64],
        byte_len: u64,
    ) -> Result<()> {
        let name = name.into().as_bytes();
        let invalid = |reason: String| Error::invalid(reason).within("tensor", name);
        let rank = u32::try_from(shape.len()).map_err(|_| invalid("it has too many axes".into()))?;
        if !self.names.insert(name.into()) {
            return Err(invalid("it was added already".into()));
        }
        let mut entry = Encoder::new(self.pairs.order);
        entry.string(name);
        entry.u32(rank);
        shape.iter().rev().for_each(|&len| entry.u64(len));
        entry.u32(type_id);
        self.tensors.push((entry, byte_len));
        Ok(())
    }

    /// Gives each tensor its place.
    ///
    /// # Errors
    ///
    /// If the length of the file overflows.
    pub fn finish(self) -> Result<Layout> {
        let padded = |start: u64, len: u64| {
            let end = start.checked_add(len).and_then(|end| end.checked_next_multiple_of(self.alignment));
            end.ok_or_else(|| Error::invalid("the length of the file overflows"))
        };
        let mut header = Encoder::new(self.pairs.order);
        header.bytes.extend(MAGIC);
        header.u32(3);
        header.u64(self.tensors.len() as u64);
        header.u64(self.keys.len() as u64);
        header.bytes.extend(&self.pairs.bytes);
        let table_len: usize = self.tensors.iter().map(|(entry, _)| entry.bytes.len() + 8).sum();
        let data_start = padded(0, (header.bytes.len() + table_len) as u64)?;

        let (mut ranges, mut file_len) = (Vec::with_capacity(self.tensors.len()), data_start);
        for (entry, byte_len) in &self.tensors {
            header.bytes.extend(&entry.bytes);
            header.u64(file_len - data_start);
            let start = file_len;
            file_len = padded(start, *byte_len)?;
            ranges.push(start..start + byte_len);
        }
        Ok(Layout { header: header.bytes, ranges, alignment: self.alignment, file_len })
    }
}

/// Where everything in a file goes. All that lies between and after the pieces is zero.
#[derive(Clone, Debug)]
pub struct Layout {
    header: Vec<u8>,
    ranges: Vec<Range<u64>>,
    alignment: u64,
    file_len: u64,
}

impl Layout {
    /// The bytes that the file starts with.
    pub fn header(&self) -> &[u8] {
        &self.header
    }

    /// The place of each tensor's data, in the order in which they were added.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// What the header and each tensor are padded to a multiple of.
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// The length of the file, with the padding after the last tensor.
    pub fn file_len(&self) -> u64 {
        self.file_len
    }

    /// Writes the file, given the data of each tensor in order.
    ///
    /// # Errors
    ///
    /// If `out` fails, or `data` does not have one item of the right length for each tensor.
    pub fn write(&self, mut out: impl Write, data: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        let mut position = 0;
        let mut put = |start: u64, bytes: &[u8]| {
            io::copy(&mut io::repeat(0).take(start - position), &mut out).map_err(Error::writing)?;
            position = start + bytes.len() as u64;
            out.write_all(bytes).map_err(Error::writing)
        };
        put(0, &self.header)?;
        let mut data = data.into_iter();
        for (index, range) in self.ranges.iter().enumerate() {
            let len = range.end - range.start;
            match data.next() {
                Some(bytes) if bytes.as_ref().len() as u64 == len => put(range.start, bytes.as_ref())?,
                _ => return Err(Error::invalid(format!("tensor {index} needs {len} bytes of data"))),
            }
        }
        if data.next().is_some() {
            return Err(Error::invalid(format!("there is data for more than {} tensors", self.ranges.len())));
        }
        put(self.file_len, &[])?;
        out.flush().map_err(Error::writing)
    }
}

#[derive(Clone, Debug)]
struct Encoder {
    bytes: Vec<u8>,
    order: ByteOrder,
}

impl Encoder {
    fn new(order: ByteOrder) -> Self {
        Self { bytes: Vec::new(), order }
    }

    fn number<const N: usize>(&mut self, little_endian: [u8; N]) {
        self.bytes.extend(self.order.arrange(little_endian));
    }

    fn u32(&mut self, number: u32) {
        self.number(number.to_le_bytes());
    }

    fn u64(&mut self, number: u64) {
        self.number(number.to_le_bytes());
    }

    fn string(&mut self, text: &[u8]) {
        self.u64(text.len() as u64);
        self.bytes.extend_from_slice(text);
    }

    fn value(&mut self, value: Value<'_>) {
        match value {
            Value::U8(number) => self.number(number.to_le_bytes()),
            Value::I8(number) => self.number(number.to_le_bytes()),
            Value::U16(number) => self.number(number.to_le_bytes()),
            Value::I16(number) => self.number(number.to_le_bytes()),
            Value::U32(number) => self.number(number.to_le_bytes()),
            Value::I32(number) => self.number(number.to_le_bytes()),
            Value::U64(number) => self.number(number.to_le_bytes()),
            Value::I64(number) => self.number(number.to_le_bytes()),
            Value::F32(number) => self.number(number.to_le_bytes()),
            Value::F64(number) => self.number(number.to_le_bytes()),
            Value::Bool(truth) => self.bytes.push(truth.into()),
            Value::String(text) => self.string(text.as_bytes()),
            Value::Array(array) => {
                self.u32(array.item_type() as u32);
                self.u64(array.len() as u64);
                array.iter().for_each(|item| self.value(item));
            }
        }
    }
}
