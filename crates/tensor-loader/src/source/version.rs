//! Tells from a file's status whether it has been written to.

use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::context::FileId;

/// A file as it was at one moment.
#[derive(Clone)]
pub(crate) struct Version {
    id: FileId,
    len: u64,
    modified: Option<SystemTime>,
}

impl Version {
    /// `found` describes the file at `path`.
    pub(crate) fn new(path: &Path, found: &Metadata) -> Self {
        let (id, modified) = (FileId::new(path, found), found.modified().ok());
        Self { id, len: found.len(), modified }
    }

    pub(super) fn id(&self) -> &FileId {
        &self.id
    }

    /// Waits until any further write would get a later time. Most kernels stamp files from a clock that ticks
    /// every 1 to 10 ms, so this waits only for a file that was written just now.
    pub(super) fn let_clock_tick(&self) {
        const TICK: Duration = Duration::from_millis(10);
        if let Some(age) = self.modified.and_then(|time| time.elapsed().ok()).filter(|age| *age < TICK) {
            std::thread::sleep(TICK - age);
        }
    }

    /// Fails if the file has been written to. `found` is its status now.
    /// Moving, linking and deleting it, or changing its permissions, do not count.
    pub(super) fn check(&self, found: &Metadata) -> io::Result<()> {
        if found.len() < self.len {
            let message =
                format!("the file has become shorter since it was opened: byte {} is gone", found.len());
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        if found.len() > self.len || found.modified().ok() != self.modified {
            return Err(io::Error::other("the file has changed since it was opened; open it again"));
        }
        Ok(())
    }

    /// As [`check`](Self::check), where `found` is whatever lies at `path` now, and may be another file.
    pub(crate) fn check_at(&self, path: &Path, found: &Metadata) -> io::Result<()> {
        if FileId::new(path, found) != self.id {
            return Err(io::Error::other("the file has been replaced since it was opened; open it again"));
        }
        self.check(found)
    }
}
