use std::{fmt, io};

/// The result of everything here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file is damaged, cut short, or no HDF5 file.
    Malformed,
    /// It uses a part of the format that this crate does not read.
    Unsupported,
    /// Reading it takes more than its [`Budget`](crate::Budget), or more memory than there is.
    TooLarge,
    /// Its [`Source`](crate::Source) failed.
    Io,
}

/// Says what is wrong, and at which byte.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: io::Error,
}

macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use bail;

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, cause: io::Error::other(message) }
    }

    /// What kind of fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The source's own error if that failed, and otherwise one with the same message.
    pub fn into_io_error(self) -> io::Error {
        self.cause
    }
}

/// Separates what is merely not supported, which concerns one item, from what ends the reading.
pub(crate) fn unless_unsupported<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.kind == ErrorKind::Unsupported => Ok(Err(error.to_string())),
        result => result.map(Ok),
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self { kind: ErrorKind::Io, cause }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for Error {}
