//! The crate's one error type.

use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where. Text that comes from a file is escaped in the message.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<u64>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The header goes on past the prefix that was given. Parse again with at least this many bytes, which
    /// the file has.
    NeedMore(u64),
    /// The file ends before something that it declares.
    Truncated,
    /// The file breaks the format's rules.
    Malformed,
    /// The version is not one of 1 to 3, or this crate cannot do what was asked for.
    Unsupported,
    /// The caller's arguments do not agree with each other or with the format.
    InvalidArgument,
    /// The caller's writer failed.
    Io(io::ErrorKind),
    /// The value with this index is NaN, infinite, or too large for the scales of the block type.
    Unencodable(usize),
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), offset: None }))
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn writing(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), format!("cannot write the file: {error}"))
    }

    pub(crate) fn at(mut self, offset: usize) -> Self {
        self.0.offset = Some(offset as u64);
        self
    }

    /// Names the key or the tensor at fault.
    #[cold]
    pub(crate) fn within(mut self, what: &str, name: &[u8]) -> Self {
        // A damaged length can make a name of the whole file.
        let name = String::from_utf8_lossy(&name[..name.len().min(200)]);
        self.0.message = format!("{what} {name:?}: {}", self.0.message);
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The position in the file of the field at fault, if there is one.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.offset().map_or(Ok(()), |offset| write!(f, " (at offset {offset})"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
