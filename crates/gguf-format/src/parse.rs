//! Reading a header.
//!
//! ```text
//! file    "GGUF", u32 version, N tensors, N pairs, the pairs, the entries, padding, data
//! string  N length, bytes
//! pair    string key, u32 value type, value
//! array   u32 item type, N count, items
//! entry   string name, u32 rank, rank * N dimension, u32 type, u64 offset from the start of the data
//! ```
//!
//! N is `u32` in version 1, and `u64` since.

use foldhash::HashMap;

use crate::cursor::Cursor;
use crate::header::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT, alignment_of};
use crate::place::place_all;
use crate::{ByteOrder, Error, ErrorKind, Header, MAGIC, Result, TensorInfo, TensorType, Value};

impl<'a> Header<'a> {
    /// Parses the header of a whole file. No string, array or tensor is copied.
    ///
    /// # Errors
    ///
    /// If the file is cut short, has another version, repeats a key or a name, or holds an invalid type,
    /// shape or alignment. A tensor of an unknown type is no error.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        Self::parse_prefix(file, file.len() as u64)
    }

    /// Parses the header from the first bytes of a file that has `file_len` in all.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NeedMore`] if the header goes on past `prefix`. A header does not state its length, so at
    /// least double the prefix each time. Otherwise as for [`parse`](Self::parse).
    pub fn parse_prefix(prefix: &'a [u8], file_len: u64) -> Result<Self> {
        if prefix.len() as u64 > file_len {
            return Err(Error::invalid(format!(
                "a file of {file_len} bytes has no prefix of {}",
                prefix.len()
            )));
        }
        let mut cursor = Cursor::new(prefix, file_len);
        let version = read_version(&mut cursor)?;
        let tensor_count = cursor.length("the tensor count")?;
        let pair_count = cursor.length("the metadata count")?;
        cursor.check_count(tensor_count, cursor.length_width() + 16, "the tensor count")?;
        cursor.check_count(pair_count, cursor.length_width() + 5, "the metadata count")?;

        // Nothing is reserved: only what has been read takes memory.
        let mut header = Self {
            version,
            byte_order: cursor.order,
            alignment: DEFAULT_ALIGNMENT,
            len: 0,
            metadata: Vec::new(),
            tensors: Vec::new(),
            positions_by_key: HashMap::default(),
            positions_by_name: HashMap::default(),
        };
        for _ in 0..pair_count {
            let key = cursor.string("a key")?;
            header.read_value(key, &mut cursor).map_err(|error| error.within("key", key))?;
        }
        for _ in 0..tensor_count {
            let name = cursor.string("a tensor's name")?;
            header.read_tensor(name, &mut cursor).map_err(|error| error.within("tensor", name))?;
        }
        header.len = cursor.position();
        let data_start = (header.len as u64).next_multiple_of(header.alignment);
        place_all(&mut header.tensors, data_start, header.alignment, file_len)?;
        Ok(header)
    }

    fn read_value(&mut self, key: &'a [u8], cursor: &mut Cursor<'a>) -> Result<()> {
        let start = cursor.position();
        if self.positions_by_key.insert(key, self.metadata.len()).is_some() {
            return Err(Error::malformed("the key appears twice").at(start));
        }
        let value = Value::read(cursor)?;
        if key == ALIGNMENT_KEY.as_bytes() {
            self.alignment = alignment_of(&value).map_err(|reason| Error::malformed(reason).at(start))?;
        }
        self.metadata.push((key.into(), value));
        Ok(())
    }

    fn read_tensor(&mut self, name: &'a [u8], cursor: &mut Cursor<'a>) -> Result<()> {
        let start = cursor.position();
        if self.positions_by_name.insert(name, self.tensors.len()).is_some() {
            return Err(Error::malformed("the name appears twice").at(start));
        }
        let rank = cursor.u32("the rank")?;
        cursor.check_count(rank.into(), cursor.length_width(), "the rank")?;
        let mut shape = (0..rank).map(|_| cursor.length("a dimension")).collect::<Result<Vec<_>>>()?;
        shape.reverse();
        let type_id = cursor.u32("the type")?;
        let offset = u64::from_le_bytes(cursor.number("the offset")?);
        let byte_len = TensorType::from_id(type_id).map(|known| known.byte_len(&shape)).transpose();
        let byte_len = byte_len.map_err(|reason| Error::malformed(reason).at(start))?;
        self.tensors.push(TensorInfo { name: name.into(), shape, type_id, offset, byte_len, room: None });
        Ok(())
    }
}

impl ByteOrder {
    /// The order of the file that starts with these 8 bytes or more, if it is GGUF of a known version.
    pub fn of_file(start: &[u8]) -> Option<Self> {
        let mut cursor = Cursor::new(start, start.len() as u64);
        read_version(&mut cursor).ok().map(|_| cursor.order)
    }
}

/// Reads the magic and the version, which also tells `cursor` how to read the rest.
fn read_version(cursor: &mut Cursor<'_>) -> Result<u32> {
    if cursor.take(4, "the magic")? != MAGIC {
        return Err(Error::malformed("the file does not start with \"GGUF\"").at(0));
    }
    let mut version = cursor.u32("the version")?;
    if version.trailing_zeros() >= 16 {
        (version, cursor.order) = (version.swap_bytes(), ByteOrder::Big);
    }
    if !(1..=3).contains(&version) {
        let message = format!("unsupported GGUF version {version}: 1 to 3 can be read");
        return Err(Error::new(ErrorKind::Unsupported, message).at(4));
    }
    cursor.has_short_lengths = version == 1;
    Ok(version)
}
