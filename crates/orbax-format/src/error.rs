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
    cause: Option<io::Error>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file breaks the format's rules, or ends before something that it declares.
    Malformed,
    /// The file is valid, but uses something that this crate does not read.
    Unsupported,
    /// Decoding would take more memory than the caller allowed.
    Limit,
    /// The caller's source failed.
    Io,
}

/// Returns an error of this kind, with a formatted message.
macro_rules! bail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)*)))
    };
}
pub(crate) use bail;

/// Text from a file for a message. A damaged length can make a name of the whole file.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(200).collect::<String>())
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new(Details { kind, message, offset: None, cause: None }))
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, message.to_string())
    }

    pub(crate) fn io(cause: io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Io, cause.to_string());
        error.0.cause = Some(cause);
        error
    }

    /// The innermost place wins.
    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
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

    /// What the caller's source failed with.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.cause.as_ref()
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
