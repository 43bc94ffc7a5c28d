use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// Something that a user should hear of at once, for [`on_event`](crate::RemoteOptions::on_event). It prints as
/// a sentence that holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The server is busy, and has asked for a pause of this length.
    Waiting(Duration),
    /// Nothing tells the versions of a file apart, so all of its bytes, this many, are fetched in one answer.
    DownloadingWhole(u64),
    /// The Hub cannot be reached, so the files of this commit are read from its cache.
    UsingCache(String),
    /// Signing in has failed for this reason, so only what is public can be read.
    NotSignedIn(String),
    /// Clearing away a write's unfinished uploads has failed for this reason, so the bucket keeps their parts.
    NotAborted(String),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting(pause) => {
                write!(f, "the server limits our rate or is busy; waiting {} s, as it asks", pause.as_secs())
            }
            Self::DownloadingWhole(len) => write!(
                f,
                "the server sends no ETag or date that would show a change of the file, so all of its {len} bytes \
                 are downloaded at once"
            ),
            Self::UsingCache(commit) => write!(
                f,
                "the Hub cannot be reached; reading what the cache has of commit {commit}, which may be old or partial"
            ),
            Self::NotSignedIn(cause) => write!(f, "going on without credentials: {cause}"),
            Self::NotAborted(cause) => {
                write!(
                    f,
                    "parts of an upload stay in the bucket, unseen, until a rule of its own deletes them: {cause}"
                )
            }
        }
    }
}
