//! Where requantizing gets the data of variables: from memory, or a part at a time from a file.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use crate::{Error, Result, Variable};

/// How much of a variable is read at once.
pub(crate) const PART_LEN: usize = 256 << 10;

pub(crate) trait Input {
    /// A range of the variable's data, in bytes.
    fn bytes<'s>(&'s mut self, variable: &Variable<'s>, range: Range<usize>) -> Result<&'s [u8]>;
}

pub(crate) struct InMemory;

impl Input for InMemory {
    fn bytes<'s>(&'s mut self, variable: &Variable<'s>, range: Range<usize>) -> Result<&'s [u8]> {
        Ok(&variable.data[range])
    }
}

pub(crate) struct InFile<R> {
    file: R,
    /// The last two parts with their offsets, the newest first: a weight and its scales are read in turns.
    parts: [(u64, Vec<u8>); 2],
}

impl<R> InFile<R> {
    pub(crate) fn new(file: R) -> Self {
        Self { file, parts: Default::default() }
    }
}

impl<R: Read + Seek> Input for InFile<R> {
    fn bytes<'s>(&'s mut self, variable: &Variable<'s>, range: Range<usize>) -> Result<&'s [u8]> {
        let offset = variable.offset + range.start as u64;
        let holds = |(start, bytes): &(u64, Vec<u8>)| {
            *start <= offset && offset + range.len() as u64 <= start + bytes.len() as u64
        };
        if !holds(&self.parts[0]) {
            self.parts.swap(0, 1);
        }
        let part = &mut self.parts[0];
        if !holds(part) {
            part.0 = offset;
            part.1.resize(range.len().max(PART_LEN).min(variable.byte_len() - range.start), 0);
            let read =
                self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.read_exact(&mut part.1));
            read.map_err(|cause| Error::reading(cause).at(offset).in_variable(variable.name()))?;
        }
        Ok(&part.1[(offset - part.0) as usize..][..range.len()])
    }
}
