use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::supplies::Supplies;
use crate::Result;
use crate::error::error;
use crate::offsets::FileRange;

/// How far a [`Task`](super::Task) or a [`Stream`](super::Stream) has come.
#[derive(Debug)]
#[must_use]
pub enum Next<T> {
    /// What was asked for.
    Ready(T),
    /// It can go on once these are supplied, in any order. Those that are not are asked for again.
    Needs(Vec<Need>),
}

/// A range of a file that is to be fetched. It has at most 4 MiB, and is never empty.
pub struct Need {
    pub(super) path: Arc<str>,
    pub(super) range: Range<u64>,
    pub(super) supplies: Weak<Supplies>,
}

impl Need {
    /// The file, as [`Inbox::new`](super::Inbox::new) was given it.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The bytes within it.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Hands those bytes in, from any thread.
    ///
    /// # Errors
    ///
    /// If they are more or fewer than the range has, as when a server has ignored it.
    pub fn supply(&self, bytes: Vec<u8>) -> Result<()> {
        let Self { path, range, supplies } = self;
        if bytes.len() as u64 != range.size() {
            let error =
                error!(InvalidArgument, "{} bytes were handed in for the range {range:?}", bytes.len());
            return Err(error.in_file(Some(std::path::Path::new(&**path))));
        }
        if let Some(supplies) = supplies.upgrade() {
            supplies.add(path, range.start, bytes);
        }
        Ok(())
    }
}

impl fmt::Debug for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Need({:?}, {:?})", self.path, self.range)
    }
}
