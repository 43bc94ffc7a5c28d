//! What a caller implements to write weights to another place than the file system.

use std::io::{self, Write};

use crate::Store;

/// A [`Store`] that takes files, such as a bucket. Give it to [`SaveOptions::store`](crate::SaveOptions::store).
///
/// It must be able to list. A folder that does not exist lists as empty, or as [`io::ErrorKind::NotFound`].
pub trait WritableStore: Store {
    /// Begins one write, of any number of files.
    fn uploads(&self) -> Box<dyn Uploads>;
}

/// The files of one write, which no reader sees until they are published.
///
/// Bytes go to the file that was started last, and may still be on their way when `write` or `flush` returns.
/// Dropping it discards every file that was not published.
pub trait Uploads: Write + Sync {
    /// Ends the current file, and starts the one at `path`, which will have about `len` bytes. What is at that
    /// path stays as it is, and may be [removed](Self::remove) without harm to the new file.
    ///
    /// # Errors
    ///
    /// If the store cannot take such a file, or if sending an earlier one has failed.
    fn start(&mut self, path: &str, len: u64) -> io::Result<()>;

    /// Ends the last file, and waits until the store has the bytes of all.
    ///
    /// # Errors
    ///
    /// If sending any has failed.
    fn finish(&mut self) -> io::Result<()>;

    /// Shows the finished file at `path` to readers, whole, in place of any other.
    ///
    /// # Errors
    ///
    /// If the store refuses, or cannot be reached.
    fn publish(&self, path: &str) -> io::Result<()>;

    /// Deletes the file at `path`, if there is one.
    ///
    /// # Errors
    ///
    /// If the store refuses, or cannot be reached.
    fn remove(&self, path: &str) -> io::Result<()>;
}
