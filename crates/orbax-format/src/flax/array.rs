//! Flax's arrays: an extension, or a map of such where one would pass MessagePack's sizes.

use std::ops::Range;

use super::input::{Input, ReadAt, Token};
use crate::error::{bail, quoted};
use crate::{ElementType, Result, Scalar};

pub(super) const ARRAY: i8 = 1;
/// The first key of an array in pieces.
pub(super) const CHUNKED: &str = "__msgpack_chunked_array__";
/// NumPy's own bound.
const MAX_RANK: u32 = 64;

/// An array whose elements lie in the file: row-major, little-endian, and at any alignment.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Array {
    shape: Vec<u64>,
    type_name: String,
    pieces: Vec<Range<u64>>,
}

impl Array {
    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// NumPy's name for the type of its elements.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// `None` for a type that is no number, or that is newer than this crate.
    pub fn element_type(&self) -> Option<ElementType> {
        ElementType::named(&self.type_name)
    }

    /// The ranges of the file that together are its elements. Only an array of over 1 GiB has several. If the type is
    /// known, each holds whole elements, and they add up to the shape.
    pub fn pieces(&self) -> &[Range<u64>] {
        &self.pieces
    }

    fn checked(self) -> Result<Self> {
        let len = self.pieces.iter().map(|piece| piece.end - piece.start).sum();
        match self.element_type() {
            Some(element) if element.bytes_of(&self.shape) != Some(len) => {
                bail!(
                    Malformed,
                    "{len} bytes are not the size of {} of shape {:?}",
                    element.name(),
                    self.shape
                )
            }
            _ => Ok(self),
        }
    }
}

impl<R: ReadAt> Input<R> {
    fn axis(&mut self) -> Result<u64> {
        match self.token()? {
            Token::Scalar(Scalar::Int(len @ 0..)) => Ok(len as u64),
            _ => bail!(Malformed, "the length of an axis is no natural number"),
        }
    }

    /// Reads the `len` bytes of an extension that holds `[shape, type, elements]`.
    pub(super) fn array(&mut self, len: u32) -> Result<Array> {
        let end = self.position + u64::from(len);
        let (Token::List(3), Token::List(rank @ ..=MAX_RANK)) = (self.token()?, self.token()?) else {
            bail!(Malformed, "an array does not start with its shape");
        };
        let shape = (0..rank).map(|_| self.axis()).collect::<Result<_>>()?;
        let type_name = self.key()?;
        // MessagePack before 2013 had one type for text and bytes.
        let (Token::Bin(data_len) | Token::Str(data_len)) = self.token()? else {
            bail!(Malformed, "an array has no bytes after its type");
        };
        let data = self.skip(data_len)?;
        if data.end != end {
            bail!(Malformed, "an array's bytes end at {}, and its extension at {end}", data.end);
        }
        Array { shape, type_name, pieces: vec![data] }.checked()
    }

    /// Reads a map whose keys are the numbers below its length, in any order.
    fn numbered<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let Token::Map(len) = self.token()? else {
            bail!(Malformed, "a chunked array lacks a map of indices")
        };
        let mut items = Vec::new();
        for _ in 0..len {
            items.push((self.key()?.parse::<usize>().ok(), item(self)?));
        }
        items.sort_by_key(|(index, _)| *index);
        if let Some(missing) = (0..items.len()).find(|&index| items[index].0 != Some(index)) {
            bail!(Malformed, "item {missing} of a chunked array is missing");
        }
        Ok(items.into_iter().map(|(_, item)| item).collect())
    }

    /// Reads the rest of a map of three entries, whose first key was [`CHUNKED`].
    pub(super) fn chunked_array(&mut self) -> Result<Array> {
        let piece = |input: &mut Self| match input.token()? {
            Token::Extension(ARRAY, len) => input.array(len),
            _ => bail!(Malformed, "a chunk of an array is no array"),
        };
        let (flag, mut shape, mut chunks) = (self.next_scalar()?, None, Vec::new());
        for _ in 0..2 {
            match self.key()?.as_str() {
                "shape" => shape = Some(self.numbered(Self::axis)?),
                "chunks" => chunks = self.numbered(piece)?,
                other => bail!(Malformed, "a chunked array has the unknown key {}", quoted(other)),
            }
        }
        let shape = shape.filter(|shape| shape.len() <= MAX_RANK as usize);
        let (Some(_), Some(shape), Some(first)) = (flag, shape, chunks.first()) else {
            bail!(Malformed, "a chunked array lacks its shape or its chunks");
        };
        let type_name = first.type_name.clone();
        if chunks.iter().any(|chunk| chunk.type_name != type_name) {
            bail!(Malformed, "the chunks of an array differ in their type");
        }
        Array { shape, type_name, pieces: chunks.into_iter().flat_map(|chunk| chunk.pieces).collect() }
            .checked()
    }
}
