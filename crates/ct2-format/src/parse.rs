//! Reading the headers of a `model.bin`.
//!
//! ```text
//! string    u16 n, n - 1 bytes of UTF-8, NUL
//! file      u32 version
//!           string spec, u32 revision                           from version 2
//!           u32 count, count * variable
//!           u32 count, count * (string alias, string target)    from version 3
//! variable  string name, u8 rank, rank * u32 dimension, then
//!           u8 element width, u32 element count, data           versions 1 to 3
//!           u8 type id, u32 byte count, data                    from version 4
//! ```

use std::io::{BufReader, Cursor, Read, Seek};

use crate::model::{FIRST_WITH_ALIASES, FIRST_WITH_SPEC, FIRST_WITH_TYPE_IDS, LATEST_VERSION};
use crate::variable::{Shape, byte_len};
use crate::{DType, Error, ErrorKind, Model, Outline, Result, Variable};

/// Holds several headers, and little of the data that follows one.
const HEADER_BUFFER_LEN: usize = 1024;
const MIN_VARIABLE_LEN: usize = 9;
const MIN_ALIAS_LEN: usize = 6;

impl<'a> Model<'a> {
    /// Parses a `model.bin` of version 1 to 6. No tensor is read or copied.
    ///
    /// # Errors
    ///
    /// If the file is cut short, has another version, holds an invalid string, type or size, or has an alias
    /// that does not resolve.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(Parser { stream: Cursor::new(bytes), position: 0, len: bytes.len() as u64 }
            .outline()?
            .with_data(bytes))
    }

    /// Like [`parse`](Self::parse), but reads the headers from a stream and never touches `bytes`.
    ///
    /// This is for a mapped file. Headers are spread all over a model, and the kernel may map megabytes around
    /// each one that is touched. `headers` must hold the same file; it is rewound first, and needs no buffer.
    ///
    /// ```no_run
    /// # fn map(_: &std::fs::File) -> Vec<u8> { Vec::new() }
    /// let file = std::fs::File::open("model.bin")?;
    /// let mapped = map(&file);
    /// let model = ct2_format::Model::parse_with(&mapped, &file)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse), and if the stream fails.
    pub fn parse_with(bytes: &'a [u8], headers: impl Read + Seek) -> Result<Self> {
        Ok(Outline::parse(headers, bytes.len() as u64)?.with_data(bytes))
    }
}

impl Outline {
    /// Reads the headers from a file of `len` bytes, and seeks past all data. It is rewound first, and needs no
    /// buffer.
    ///
    /// # Errors
    ///
    /// As for [`Model::parse`], and if the stream fails.
    pub fn parse(mut file: impl Read + Seek, len: u64) -> Result<Self> {
        file.rewind().map_err(Error::reading)?;
        Parser { stream: BufReader::with_capacity(HEADER_BUFFER_LEN, file), position: 0, len }.outline()
    }

    /// `bytes` is the file that this was parsed from.
    fn with_data(self, bytes: &[u8]) -> Model<'_> {
        let mut model: Model<'_> = self.model;
        for variable in &mut model.variables {
            variable.data = &bytes[variable.offset as usize..][..variable.byte_len()];
        }
        model.trailing_bytes = &bytes[self.end as usize..];
        model
    }
}

struct Parser<R> {
    stream: R,
    position: u64,
    len: u64,
}

impl<R: Read + Seek> Parser<R> {
    fn outline(mut self) -> Result<Outline> {
        let version = self.u32("the version")?;
        if !(1..=LATEST_VERSION).contains(&version) {
            let message = format!("unsupported binary version {version}: 1 to {LATEST_VERSION} can be read");
            return Err(Error::new(ErrorKind::UnsupportedVersion, message).at(0));
        }
        let (spec, revision) = match version {
            FIRST_WITH_SPEC.. => (self.string("the spec name")?, self.u32("the revision")?),
            _ => (Box::default(), 1),
        };

        let count = self.count("the variable count", MIN_VARIABLE_LEN)?;
        let variables = (0..count).map(|_| self.variable(version)).collect::<Result<_>>()?;

        let count = match version {
            FIRST_WITH_ALIASES.. => self.count("the alias count", MIN_ALIAS_LEN)?,
            _ => 0,
        };
        let mut start = self.position;
        let aliases = (0..count).map(|_| {
            start = self.position;
            Ok((self.string("an alias name")?, self.string("an alias target")?))
        });
        let model = Model::new(version, spec, revision, variables)
            .with_aliases(aliases)
            .map_err(|error| if error.offset().is_some() { error } else { error.at(start) })?;
        Ok(Outline { model, end: self.position })
    }

    fn variable(&mut self, version: u32) -> Result<Variable<'static>> {
        let name = self.string("a variable name")?;
        match self.unnamed_variable(version) {
            Ok(variable) => Ok(Variable { name, ..variable }),
            Err(error) => Err(error.in_variable(&name)),
        }
    }

    fn unnamed_variable(&mut self, version: u32) -> Result<Variable<'static>> {
        let start = self.position;
        let [rank] = self.array("the rank")?;
        let shape = (0..rank).map(|_| Ok(self.u32("a dimension")? as usize)).collect::<Result<Shape>>()?;
        let (dtype, len_hint) = self.type_and_len(version)?;
        let Some(len) = byte_len(dtype, &shape) else {
            return Err(malformed(start, format!("the size of shape {shape:?} overflows")));
        };
        if len as u64 != len_hint {
            let message =
                format!("{dtype} of shape {shape:?} takes {len} bytes, but {len_hint} are declared");
            return Err(malformed(start, message));
        }

        let offset = self.position;
        let mut scalar = None;
        if dtype == DType::Float32 && shape.is_empty() {
            scalar = Some(f32::from_le_bytes(self.array("the data")?));
        } else {
            self.advance(len, "the data")?;
            self.stream.seek_relative(len as i64).map_err(|error| Error::reading(error).at(offset))?;
        }
        Ok(Variable { name: Box::default(), dtype, shape, data: &[], offset, scalar })
    }

    fn type_and_len(&mut self, version: u32) -> Result<(DType, u64)> {
        let start = self.position;
        let [code] = self.array("the type")?;
        let count = u64::from(self.u32("the size")?);
        if version >= FIRST_WITH_TYPE_IDS {
            let unknown = || malformed(start, format!("unknown type id {code}"));
            return Ok((DType::from_id(code).ok_or_else(unknown)?, count));
        }
        let unknown = || malformed(start, format!("no type has an element width of {code} bytes"));
        Ok((DType::from_width(code.into()).ok_or_else(unknown)?, count * u64::from(code)))
    }

    fn count(&mut self, what: &str, min_item_len: usize) -> Result<usize> {
        let start = self.position;
        let count = self.u32(what)? as usize;
        let remaining = self.remaining();
        if count as u64 > remaining / min_item_len as u64 {
            let message = format!("truncated file: {what} is {count}, but only {remaining} bytes remain");
            return Err(Error::new(ErrorKind::Truncated, message).at(start));
        }
        Ok(count)
    }

    fn string(&mut self, what: &str) -> Result<Box<str>> {
        let start = self.position;
        let invalid = |reason| malformed(start, format!("{what} is not a valid string: {reason}"));
        let len = usize::from(u16::from_le_bytes(self.array(what)?));
        let mut text = vec![0; len.checked_sub(1).ok_or_else(|| invalid("its length is 0"))?];
        self.fill(&mut text, what)?;
        if self.array(what)? != [0] {
            return Err(invalid("it does not end in NUL"));
        }
        // The engine would cut the name there, and so see another model than we do.
        if text.contains(&0) {
            return Err(invalid("it holds a NUL"));
        }
        String::from_utf8(text).map(String::into_boxed_str).map_err(|_| invalid("it is not UTF-8"))
    }

    fn u32(&mut self, what: &str) -> Result<u32> {
        self.array(what).map(u32::from_le_bytes)
    }

    fn array<const N: usize>(&mut self, what: &str) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes, what)?;
        Ok(bytes)
    }

    fn fill(&mut self, buffer: &mut [u8], what: &str) -> Result<()> {
        let start = self.position;
        self.advance(buffer.len(), what)?;
        self.stream.read_exact(buffer).map_err(|error| Error::reading(error).at(start))
    }

    fn advance(&mut self, len: usize, what: &str) -> Result<()> {
        let remaining = self.remaining();
        if len as u64 > remaining {
            let message = format!("truncated file: {what} needs {len} bytes, but {remaining} remain");
            return Err(Error::new(ErrorKind::Truncated, message).at(self.position));
        }
        self.position += len as u64;
        Ok(())
    }

    fn remaining(&self) -> u64 {
        self.len - self.position
    }
}

fn malformed(offset: u64, message: String) -> Error {
    Error::new(ErrorKind::Malformed, message).at(offset)
}
