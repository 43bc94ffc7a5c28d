//! The crate's one error type.

use std::{fmt, io};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with an archive, and where.
///
/// Text taken from the archive is escaped in the message, so the message is safe to print.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    entry: Option<String>,
    offset: Option<u64>,
    io: Option<io::Error>,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The archive ends too early, or an entry lies past its end.
    Truncated,
    /// A header or the central directory breaks the format's rules.
    Malformed,
    /// Two entries claim the same bytes, as in a zip bomb.
    Overlap,
    /// An entry's local header disagrees with the central directory.
    HeaderMismatch,
    /// The entry needs a password.
    Encrypted,
    /// The entry is neither stored nor deflated.
    UnsupportedMethod,
    /// A deflate stream is invalid, or its length is not the declared one.
    CorruptStream,
    /// An entry's bytes do not have the declared CRC-32.
    Checksum,
    /// There is no memory for an entry's bytes.
    OutOfMemory,
    /// The archive being written already has an entry of this name.
    DuplicateName,
    /// The caller asked for something impossible, such as bytes past an entry's end.
    InvalidInput,
    /// The underlying writer or reader failed.
    Io,
    /// A [`Tail`](crate::Tail) is too short: it must start at [`Error::offset`] or before.
    Incomplete,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the zip entry or tar member concerned, if there is one.
    pub fn entry(&self) -> Option<&str> {
        self.0.entry.as_deref()
    }

    /// The offset in the archive of the header concerned, if there is one.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), entry: None, offset: None, io: None }))
    }

    pub(crate) fn in_entry(mut self, name: impl Into<String>) -> Self {
        self.0.entry = Some(name.into());
        self
    }

    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset = Some(offset);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.entry(), self.offset()) {
            (Some(entry), Some(offset)) => write!(f, "entry {entry:?} at offset {offset}: ")?,
            (Some(entry), None) => write!(f, "entry {entry:?}: ")?,
            (None, Some(offset)) => write!(f, "at offset {offset}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Recovers the original error if it only passed through [`io::Read`] or [`io::Write`].
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error: io::Error| {
            let mut wrapped = Self::new(ErrorKind::Io, error.to_string());
            wrapped.0.io = Some(error);
            wrapped
        })
    }
}

/// Gives back the underlying writer's own error if that was the cause.
impl From<Error> for io::Error {
    fn from(mut error: Error) -> Self {
        if let Some(original) = error.0.io.take() {
            return original;
        }
        let kind = match error.kind() {
            ErrorKind::Truncated => io::ErrorKind::UnexpectedEof,
            ErrorKind::OutOfMemory => io::ErrorKind::OutOfMemory,
            ErrorKind::DuplicateName | ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            _ => io::ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }
}
