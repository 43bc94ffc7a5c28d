use std::{fmt, io};

/// The result of parsing.
pub type Result<T> = std::result::Result<T, Error>;

/// What is wrong with a file, and where.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    message: String,
    io: Option<io::Error>,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The [`Input`](crate::Input) failed.
    Io,
    /// The file is cut off or damaged.
    Malformed,
    /// The file is sound, but uses something that is not supported.
    Unsupported,
}

impl Error {
    /// An error of a parser that is built on this crate.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Inner { kind, message: message.to_string(), io: None }))
    }

    /// Says that the file is cut off or damaged.
    #[cold]
    pub fn malformed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    /// Says that it concerns what the file calls `name`.
    #[cold]
    pub fn named(mut self, name: &str) -> Self {
        self.0.message = format!("{:?}: {}", name.chars().take(200).collect::<String>(), self.0.message);
        self
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The failure of the input, if that is what it is.
    pub fn into_io(mut self) -> std::result::Result<io::Error, Self> {
        self.0.io.take().ok_or(self)
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self(Box::new(Inner { kind: ErrorKind::Io, message: cause.to_string(), io: Some(cause) }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}
