//! Checkpoints: `PREFIX.index`, which says where in `PREFIX.data-00000-of-00001` and its kin each variable lies.

mod entry;
mod state;
mod table;
mod training;

use std::ops::Range;

use protoview::{Reader, leading_fields, varint};

use self::entry::{Entry, slice_key};
pub use self::state::current_prefix;
use crate::{DataType, Error, Result, shape};

/// What `PREFIX.index` holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Index {
    /// How many data files there are.
    pub files: u32,
    /// Whether their numbers are big-endian.
    pub is_big_endian: bool,
    /// In the order of their names.
    pub variables: Vec<Variable>,
}

/// A tensor of a checkpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its whole key, as `tf.train.list_variables` shows it.
    pub name: String,
    /// The type of its elements.
    pub data_type: DataType,
    /// The length of each axis.
    pub shape: Vec<u64>,
    /// One, unless it is partitioned. Each lies within the shape; that they cover it is not checked.
    pub pieces: Vec<Piece>,
    /// Whether it belongs to an optimizer, a metric or a counter of steps, as far as the names tell.
    pub is_training_state: bool,
}

/// A box of a variable, stored row-major at any alignment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// Its first index along each axis.
    pub start: Vec<u64>,
    /// Its length along each axis.
    pub shape: Vec<u64>,
    /// The number of its [data file](Index::data_file).
    pub file: u32,
    /// Where it lies in that file.
    pub range: Range<u64>,
    checksum: u32,
}

/// Whether a file that starts with `head` is an index: the empty key comes first, with the count of data files.
pub fn is_index(head: &[u8]) -> bool {
    let [0, 0, len @ 2..64, rest @ ..] = head else { return false };
    let numbers = rest.get(..usize::from(*len)).into_iter().flat_map(leading_fields);
    matches!(
        *numbers.map(|field| field.map(|(field, _)| field.number)).collect::<Vec<_>>(),
        [Some(1), .., Some(3)]
    )
}

/// As it is stored. The rotation keeps the CRC of data that holds CRCs from being predictable.
fn checksum_of(crc32c: u32) -> u32 {
    crc32c.rotate_right(15).wrapping_add(0xa282_ead8)
}

impl Index {
    /// Parses all of `PREFIX.index`, and checks its checksums.
    ///
    /// # Errors
    ///
    /// If it is cut off or damaged, if a size does not fit its shape, and if a slice is missing.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let (mut named, mut index) = (table::entries(file)?, Self::default());
        let mut header = named.remove(&[][..]).ok_or_else(|| Error::malformed("the index has no header"))?;
        let mut reader = Reader::new(&mut header);
        reader.fields(reader.whole(), |_, field| match field.number {
            1 => field.int().map(|files| index.files = files.try_into().unwrap_or(0)),
            2 => field.int().map(|order| index.is_big_endian = order == 1),
            _ => Ok(()),
        })?;
        // The keys of slices start with a zero.
        let (whole, mut slices) = (named.split_off(&[1][..]), named);
        for (key, value) in whole {
            let name = String::from_utf8_lossy(&key).into_owned();
            let variable = Entry::parse(value).and_then(|entry| {
                let slice = |slice: &Vec<_>| {
                    let stored = slices.remove(&slice_key(&key, slice));
                    let stored = stored.ok_or_else(|| Error::malformed("a slice is missing"))?;
                    entry.slice(slice, &Entry::parse(stored)?, index.files)
                };
                let pieces = match entry.slices.is_empty() {
                    true => vec![entry.piece(vec![0; entry.shape.len()], index.files)?],
                    false => entry.slices.iter().map(slice).collect::<Result<_>>()?,
                };
                let Entry { data_type, shape, .. } = entry;
                Ok(Variable { name: name.clone(), data_type, shape, pieces, is_training_state: false })
            });
            index.variables.push(variable.map_err(|error| error.named(&name))?);
        }
        training::mark(&mut index.variables);
        Ok(index)
    }

    /// The name of a data file.
    pub fn data_file(&self, prefix: &str, number: u32) -> String {
        format!("{prefix}.data-{number:05}-of-{:05}", self.files)
    }
}

impl Piece {
    /// Whether `crc32c`, the CRC-32C of a piece of numbers, is the one that was stored.
    pub fn has_crc(&self, crc32c: u32) -> bool {
        checksum_of(crc32c) == self.checksum
    }

    /// The elements of a piece of strings, from the bytes of its [`range`](Self::range).
    ///
    /// # Errors
    ///
    /// If they do not fit its shape or its checksum.
    pub fn strings<'d>(&self, mut data: &'d [u8]) -> Result<Vec<&'d [u8]>> {
        let cut = || Error::malformed("truncated: its strings reach past the end of its data");
        let lens = (0..shape::size(&self.shape, 1)?).map(|_| varint(&mut data).ok_or_else(cut));
        let lens = lens.collect::<Result<Vec<_>>>()?;
        // The sum takes each length in four bytes, unless it needs eight.
        let add = |crc, &len: &u64| {
            crc32c::crc32c_append(crc, &len.to_le_bytes()[..if len >> 32 == 0 { 4 } else { 8 }])
        };
        if !self.has_crc(crc32c::crc32c_append(lens.iter().fold(0, add), data)) {
            return Err(Error::malformed("its strings do not match their checksum"));
        }
        data.split_off(..4).ok_or_else(cut)?;
        lens.into_iter()
            .map(|len| data.split_off(..len.try_into().ok()?))
            .collect::<Option<_>>()
            .ok_or_else(cut)
    }
}
