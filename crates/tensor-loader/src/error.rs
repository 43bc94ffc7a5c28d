use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::{DType, Format, Limit};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong and where. Prints as `file: place: cause`, with control characters escaped.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    file: Option<PathBuf>,
    message: String,
    io: Option<Arc<io::Error>>,
    suggested_limit: Option<u64>,
    remedies: Vec<Remedy>,
    from_callback: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system or a [`Source`](crate::Source) failed. [`Error::io_error`] has its answer.
    Io,
    /// The input is no weight file.
    UnknownFormat,
    /// The input is cut off or damaged.
    Malformed,
    /// The input or the request is sound, but not supported, or its Cargo feature is off.
    Unsupported,
    /// The input exceeds this limit.
    Limit(Limit),
    /// Nothing has the name that was asked for.
    NotFound,
    /// Several parts of the file could be the state dict.
    Ambiguous,
    /// The tensor has another type than the one asked for, or one that the target format lacks.
    WrongType,
    /// The tensor has a shape and a type, but no data: it was saved from PyTorch's `meta` device.
    NoData,
    /// An axis, a range, a length or a name does not fit.
    InvalidArgument,
    /// The target exists, and overwriting was not asked for.
    AlreadyExists,
    /// Memory could not be allocated.
    OutOfMemory,
    /// A callback asked to stop, or failed.
    Cancelled,
}

/// A way around a refusal, for a program to offer in its own words. See [`Error::remedies`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// [`Weights::dequantized`](crate::Weights::dequantized).
    Dequantize,
    /// [`Weights::cast`](crate::Weights::cast) to this type.
    Cast(DType),
    /// [`Weights::filtered`](crate::Weights::filtered).
    Filter,
    /// [`Weights::filtered_files`](crate::Weights::filtered_files).
    FilterFiles,
    /// [`Weights::subtree`](crate::Weights::subtree).
    Subtree,
    /// [`Weights::state_dict`](crate::Weights::state_dict), before the other steps.
    StateDict,
    /// Writing this format.
    Format(Format),
    /// [`SaveOptions::keep_integers`](crate::SaveOptions::keep_integers).
    KeepIntegers,
    /// [`SaveOptions::skip_unsupported`](crate::SaveOptions::skip_unsupported).
    SkipUnsupported,
}

/// Returns early with an error of the given kind.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::error!($kind, $($message)+))
    };
}

macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

pub(crate) use {bail, error};

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            file: None,
            message: message.to_string(),
            io: None,
            suggested_limit: None,
            remedies: Vec::new(),
            from_callback: None,
        }))
    }

    /// For the errors of format crates, which are foreign to our public API.
    pub(crate) fn malformed(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, cause)
    }

    /// Keeps the kind of an error of ours that travelled through an `io::Read` or `io::Write`.
    #[cold]
    pub(crate) fn io(cause: io::Error) -> Self {
        cause.downcast().unwrap_or_else(|cause| {
            let is_memory = cause.kind() == io::ErrorKind::OutOfMemory;
            let mut error = Self::new(if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Io }, &cause);
            error.0.io = Some(Arc::new(cause));
            error
        })
    }

    /// Whatever a [`Source`](crate::Source) answers is a failure to read, and says nothing of the file.
    #[cold]
    pub(crate) fn of_source(cause: io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Io, &cause);
        error.0.io = Some(Arc::new(cause));
        error
    }

    /// Whether it only says that bytes of an [`Inbox`](crate::Inbox) have yet to come.
    pub(crate) fn is_pending(&self) -> bool {
        self.io_error().and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<NotHandedIn>())
    }

    /// For a decoder's error, which means damage unless it only passes on one of ours.
    #[cold]
    pub(crate) fn of_stream(cause: io::Error) -> Self {
        cause.downcast().unwrap_or_else(|cause| match cause.kind() {
            io::ErrorKind::OutOfMemory => Self::io(cause),
            _ => Self::malformed(cause),
        })
    }

    /// Keeps the kind of an error of ours or of the system.
    #[cold]
    pub(crate) fn of_callback(cause: Box<dyn std::error::Error + Send + Sync>) -> Self {
        let known = cause
            .downcast()
            .map(|ours| *ours)
            .or_else(|cause| cause.downcast().map(|cause| Self::io(*cause)));
        known.unwrap_or_else(|cause| {
            let mut error = Self::new(ErrorKind::Cancelled, &cause);
            error.0.from_callback = Some(cause.into());
            error
        })
    }

    #[cold]
    pub(crate) fn disabled(format: &str, feature: &str) -> Self {
        error!(Unsupported, "{format} needs the Cargo feature `{feature}` of tensor-loader")
    }

    #[cold]
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// The innermost file wins, so that an error in a shard names the shard.
    #[cold]
    pub(crate) fn in_file(mut self, file: Option<&Path>) -> Self {
        self.0.file = self.0.file.take().or(file.map(Path::to_owned));
        self
    }

    pub(crate) fn suggesting(mut self, limit: u64) -> Self {
        self.0.suggested_limit = Some(limit);
        self
    }

    /// For an [`ErrorKind::Limit`], the value to raise that limit to. It is exact where the size of the
    /// refused work is known beforehand, and otherwise generous.
    pub fn suggested_limit(&self) -> Option<u64> {
        self.0.suggested_limit
    }

    pub(crate) fn with_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.0.remedies.extend(remedies);
        self
    }

    /// The ways around it, where a step or a write refused to lose something.
    pub fn remedies(&self) -> &[Remedy] {
        &self.0.remedies
    }

    /// The kind, for a program to act on.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file that was being read or written, if it has a path.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The operating system's error behind an [`ErrorKind::Io`].
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_deref()
    }

    /// The error with which the callback of a [`stream`](crate::ReadOptions::stream) ended it, unless that
    /// was one of this crate or of the system.
    pub fn callback_error(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.from_callback.as_deref()
    }
}

/// Why a file of an [`Inbox`](crate::Inbox) cannot be read.
#[derive(Debug)]
pub(crate) struct NotHandedIn;

impl fmt::Display for NotHandedIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "these bytes have not been handed in; read them within a task or a stream of their `Inbox`",
        )
    }
}

impl std::error::Error for NotHandedIn {}

/// Counts the attempts of all inboxes. What was pending in one attempt is worth reading again in the next, and no sooner.
pub(crate) static ATTEMPT: AtomicU64 = AtomicU64::new(0);

/// Collects `results` up to the first failure. It goes on past those that are [pending](Error::is_pending), so that all
/// missing bytes are asked for at once.
pub(crate) fn try_all<T>(mut results: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let collected = results.by_ref().collect::<Result<_>>();
    if collected.as_ref().is_err_and(Error::is_pending) {
        results.find(|result| result.as_ref().is_err_and(|error| !error.is_pending()));
    }
    collected
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file().map(|file| format!("{}: ", file.display())).unwrap_or_default();
        file.chars().chain(self.0.message.chars()).try_for_each(|character| {
            if character.is_control() {
                write!(f, "{}", character.escape_debug())
            } else {
                f.write_char(character)
            }
        })
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::io(cause)
    }
}

// Not beside `DType`, which must not depend on errors since they name types.
impl std::str::FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::called(name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            error!(InvalidArgument, "{name:?} is not one of the types {}", names.join(", "))
        })
    }
}
