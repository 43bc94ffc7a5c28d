//! Why a request failed, in words that hold no secret.
//!
//! The messages of `object_store` quote whole URLs and the bodies of answers, which can hold signatures and
//! tokens. So none is passed on: a fault is found again beneath their wrappers, or named by its root cause.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io, iter};

use http::StatusCode;

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Refused(Refusal),
    /// The server sent the whole file for a range. Whoever can use that takes it from here.
    IgnoresRange(Arc<Mutex<Option<reqwest::Response>>>),
    /// The server redirects to the same name with a slash.
    IsFolder,
    Replaced,
    Silent,
    Cancelled,
    /// The connection failed, which a later one may not.
    Broken(String),
    Other(io::ErrorKind, String),
}

/// An answer with an error status.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    /// The store's own word for it, such as `NoSuchBucket` or `GatedRepo`. May be empty.
    pub(crate) code: String,
    /// Where S3 says that the bucket is.
    pub(crate) region: Option<String>,
    /// How long a busy server asks us to wait.
    pub(crate) pause: Option<Duration>,
}

impl Refusal {
    pub(crate) fn is_denial(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    pub(crate) fn is_passing(&self) -> bool {
        // S3 answers a body that stalls with 400.
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=599) || self.code == "RequestTimeout"
    }
}

impl Fault {
    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::Other(io::ErrorKind::InvalidInput, message.to_string())
    }

    pub(crate) fn bad_answer(message: impl fmt::Display) -> Self {
        Self::Other(io::ErrorKind::InvalidData, message.to_string())
    }

    pub(crate) fn missing(message: impl fmt::Display) -> Self {
        Self::Other(io::ErrorKind::NotFound, message.to_string())
    }

    /// For an error in the middle of a body.
    pub(crate) fn of_body(error: object_store::Error) -> Self {
        match Self::from(error) {
            // How a caller's own store says that its connection broke.
            Self::Other(io::ErrorKind::Other, cause) => Self::Broken(cause),
            fault => fault,
        }
    }

    /// Whether trying again may help.
    pub(crate) fn is_passing(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.is_passing(),
            _ => matches!(self, Self::Silent | Self::Broken(_)),
        }
    }

    /// Whether no connection to the store has ever come about. One that is busy or broken does answer.
    pub(crate) fn is_unreachable(&self) -> bool {
        self.kind() == io::ErrorKind::NotConnected
    }

    pub(crate) fn pause(&self) -> Option<Duration> {
        if let Self::Refused(refusal) = self { refusal.pause } else { None }
    }

    pub(crate) fn kind(&self) -> io::ErrorKind {
        match self {
            Self::Refused(refusal) if refusal.is_denial() => io::ErrorKind::PermissionDenied,
            Self::Refused(refusal) if refusal.status == StatusCode::NOT_FOUND => io::ErrorKind::NotFound,
            Self::IsFolder => io::ErrorKind::NotFound,
            Self::Silent => io::ErrorKind::TimedOut,
            Self::Other(kind, _) => *kind,
            _ => io::ErrorKind::Other,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => {
                let verb = if refusal.is_passing() { "keeps answering" } else { "answers" };
                write!(f, "the server {verb} {}", refusal.status)?;
                if !refusal.code.is_empty() {
                    write!(f, " ({})", refusal.code)?;
                }
                refusal
                    .pause
                    .map_or(Ok(()), |pause| write!(f, ", and asks for a pause of {} s", pause.as_secs()))
            }
            Self::IgnoresRange(_) => f.write_str("the server has begun to ignore the Range header"),
            Self::IsFolder => f.write_str("it is a folder"),
            Self::Replaced => f.write_str("the file was replaced while it was open; open it again"),
            Self::Silent => f.write_str("timed out: the server sends nothing"),
            Self::Cancelled => f.write_str("cancelled"),
            Self::Broken(cause) => write!(f, "the connection fails: {cause}"),
            Self::Other(_, message) => f.write_str(message),
        }
    }
}

impl Error for Fault {}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Other(error.kind(), error.to_string())
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::new(fault.kind(), fault.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for Fault {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let is_ours = error.is_builder();
        let cause = root_cause(&error.without_url());
        if is_ours { Self::invalid(cause) } else { Self::Broken(cause) }
    }
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        if let Some(fault) = causes(&error).find_map(<dyn Error>::downcast_ref::<Self>) {
            return fault.clone();
        }
        let status = match error {
            object_store::Error::NotFound { .. } => StatusCode::NOT_FOUND,
            object_store::Error::PermissionDenied { .. } => StatusCode::FORBIDDEN,
            object_store::Error::Unauthenticated { .. } => StatusCode::UNAUTHORIZED,
            _ => return Self::Other(io::ErrorKind::Other, root_cause(&error)),
        };
        Self::Refused(Refusal { status, code: String::new(), region: None, pause: None })
    }
}

fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The innermost message, up to where it may quote a query or a document.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let message = causes(error).last().unwrap_or(error).to_string();
    let safe = message.split(['?', '<', '{', '\n']).next().unwrap_or_default();
    safe.trim_end_matches([':', ' ']).to_owned()
}
