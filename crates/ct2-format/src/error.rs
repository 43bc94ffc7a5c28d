//! The crate's one error type.

use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where. Text that comes from a file is escaped in the message.
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<u64>,
    variable: Option<String>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file ends before something that it declares.
    Truncated,
    /// The binary version is not one of 1 to 6.
    UnsupportedVersion,
    /// A string, type or size in the file breaks the format's rules.
    Malformed,
    /// An alias names neither a variable nor an earlier alias.
    UnresolvedAlias,
    /// No variable or alias has the requested name.
    NotFound,
    /// A weight does not agree with its scale or its zero points.
    Quantization,
    /// `config.json` is needed but was not given, or is not valid.
    Config,
    /// The format or this crate cannot express what was asked for.
    Unsupported,
    /// The caller's arguments do not agree with each other or with the variable.
    InvalidArgument,
    /// Memory for the result could not be allocated.
    OutOfMemory,
    /// The caller's reader or writer failed.
    Io(io::ErrorKind),
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), offset: None, variable: None }))
    }

    pub(crate) fn reading(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), format!("cannot read the model: {error}"))
    }

    pub(crate) fn writing(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), format!("cannot write the model: {error}"))
    }

    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset = Some(offset);
        self
    }

    pub(crate) fn in_variable(mut self, name: &str) -> Self {
        self.0.variable = Some(name.to_owned());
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

    /// The name of the variable at fault, if there is one. It is not escaped.
    pub fn variable(&self) -> Option<&str> {
        self.0.variable.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.variable() {
            write!(f, "variable {name:?}: ")?;
        }
        f.write_str(&self.0.message)?;
        match self.offset() {
            Some(offset) => write!(f, " (at offset {offset})"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// An empty vector with room for `len` items, or an error where `Vec` would abort.
pub(crate) fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    match items.try_reserve_exact(len) {
        Ok(()) => Ok(items),
        Err(_) => Err(Error::new(ErrorKind::OutOfMemory, format!("cannot allocate memory for {len} values"))),
    }
}
