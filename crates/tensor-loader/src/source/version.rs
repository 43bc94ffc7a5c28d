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
    status: Status,
}

/// What Unix adds. A program can set the time of modification back, as `cp -p` does, but not `changed`.
#[derive(Clone, Default)]
struct Status {
    changed: [i64; 2],
    /// The count of links, the mode and the owners. Altering these moves `changed` too.
    attributes: [u64; 4],
}

impl Status {
    #[cfg(unix)]
    fn of(found: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let attributes = [found.nlink(), found.mode().into(), found.uid().into(), found.gid().into()];
        Self { changed: [found.ctime(), found.ctime_nsec()], attributes }
    }

    #[cfg(not(unix))]
    fn of(_found: &Metadata) -> Self {
        Self::default()
    }
}

impl Version {
    /// `found` describes the file at `path`.
    pub(crate) fn new(path: &Path, found: &Metadata) -> Self {
        let (id, modified) = (FileId::new(path, found), found.modified().ok());
        Self { id, len: found.len(), modified, status: Status::of(found) }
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

    /// Fails if the file has been written to. `found` is its status now, and `path` is where it was opened.
    /// Moving, linking and deleting it, or changing its permissions, do not count.
    pub(super) fn check(&self, path: &Path, found: &Metadata) -> io::Result<()> {
        if found.len() < self.len {
            let message =
                format!("the file has become shorter since it was opened: byte {} is gone", found.len());
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        let now = Status::of(found);
        let is_backdated = now.changed != self.status.changed
            && now.attributes == self.status.attributes
            && FileId::at(path).as_ref() == Some(&self.id);
        if found.len() > self.len || found.modified().ok() != self.modified || is_backdated {
            return Err(io::Error::other("the file has changed since it was opened; open it again"));
        }
        Ok(())
    }

    /// As [`check`](Self::check), where `found` is whatever lies at `path` now, and may be another file.
    pub(crate) fn check_at(&self, path: &Path, found: &Metadata) -> io::Result<()> {
        if FileId::new(path, found) != self.id {
            return Err(io::Error::other("the file has been replaced since it was opened; open it again"));
        }
        self.check(path, found)
    }
}
