//! The crate's one error type.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a file or a request, and where.
///
/// Text taken from the file is escaped in the message, so the message is safe to print.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    member: Option<String>,
    io_kind: Option<io::ErrorKind>,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes do not start with [`MAGIC`](crate::MAGIC).
    NotNpy,
    /// The format version is not 1.0, 2.0 or 3.0.
    UnsupportedVersion,
    /// The header or the data ends too early.
    Truncated,
    /// The header is no valid literal, or does not describe an array.
    InvalidHeader,
    /// The header is longer than the limit in force.
    HeaderLimit,
    /// A type string is not one of NumPy's own.
    UnknownType,
    /// A shape or a type is too large to address.
    Overflow,
    /// The array's elements are not of the type asked for.
    TypeMismatch,
    /// An element is no value of its type, such as a bool of 2.
    InvalidValue,
    /// The amount or the shape of the data given does not fit the array.
    ShapeMismatch,
    /// The caller asked for something impossible, such as appending to a scalar.
    InvalidInput,
    /// The npz has no member of this name.
    MissingMember,
    /// The npz being written already has a member of this name.
    DuplicateName,
    /// The zip around an npz's members is corrupt or unsupported.
    Archive,
    /// There is no memory for the array.
    OutOfMemory,
    /// Reading or writing failed. Converting the error to [`io::Error`] tells how.
    Io,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name within the zip of the npz member concerned, if there is one.
    pub fn member(&self) -> Option<&str> {
        self.0.member.as_deref()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), path: None, member: None, io_kind: None }))
    }

    #[cold]
    pub(crate) fn invalid_header(fault: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidHeader, format!("invalid npy header: {fault}"))
    }

    #[cold]
    pub(crate) fn truncated(part: &str, needed: u64, present: u64) -> Self {
        let message =
            format!("the npy is truncated: its {part} needs {needed} bytes, but {present} are there");
        Self::new(ErrorKind::Truncated, message)
    }

    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.path = Some(path.to_owned());
        self
    }

    #[cfg(feature = "npz")]
    pub(crate) fn in_member(mut self, name: &str) -> Self {
        // The zip's own errors already name their entry.
        self.0.member.get_or_insert_with(|| {
            self.0.message = format!("member {name:?}: {}", self.0.message);
            name.to_owned()
        });
        self
    }
}

/// Text from a file as it may appear in a message: escaped, and cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.0.path {
            write!(f, "{path:?}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Recovers the original error if it only passed through [`io::Read`] or [`io::Write`].
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        #[cfg(feature = "npz")]
        let error = match error.downcast::<zipview::Error>() {
            Ok(error) => return error.into(),
            Err(error) => error,
        };
        error.downcast().unwrap_or_else(|error: io::Error| {
            let mut wrapped = Self::new(ErrorKind::Io, error.to_string());
            wrapped.0.io_kind = Some(error.kind());
            wrapped
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = error.0.io_kind.unwrap_or(match error.kind() {
            ErrorKind::Truncated => io::ErrorKind::UnexpectedEof,
            ErrorKind::OutOfMemory => io::ErrorKind::OutOfMemory,
            ErrorKind::ShapeMismatch | ErrorKind::InvalidInput | ErrorKind::DuplicateName => {
                io::ErrorKind::InvalidInput
            }
            _ => io::ErrorKind::InvalidData,
        });
        Self::new(kind, error)
    }
}

#[cfg(feature = "npz")]
impl From<zipview::Error> for Error {
    fn from(error: zipview::Error) -> Self {
        let kind = match error.kind() {
            zipview::ErrorKind::Io => ErrorKind::Io,
            zipview::ErrorKind::Truncated => ErrorKind::Truncated,
            zipview::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            zipview::ErrorKind::DuplicateName => ErrorKind::DuplicateName,
            zipview::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
            _ => ErrorKind::Archive,
        };
        let mut wrapped = Self::new(kind, error.to_string());
        wrapped.0.member = error.entry().map(str::to_owned);
        wrapped.0.io_kind = Some(io::Error::from(error).kind());
        wrapped
    }
}
