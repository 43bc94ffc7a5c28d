//! What a caller implements to open weights that are not in the file system.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// One file's bytes, read by range. Open it with [`OpenOptions::open_source`](crate::OpenOptions::open_source).
///
/// Opening reads headers, and a read fetches only the ranges that its tensors need. A failure reaches the
/// caller as [`ErrorKind::Io`](crate::ErrorKind::Io), and the same range is asked for again on the next try.
///
/// ```
/// use std::io;
/// use tensor_loader::{Source, Weights};
///
/// struct Blob(Vec<u8>);
///
/// impl Source for Blob {
///     fn len(&self) -> u64 {
///         self.0.len() as u64
///     }
///
///     fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
///         for (offset, out) in ranges {
///             out.copy_from_slice(&self.0[*offset as usize..][..out.len()]);
///         }
///         Ok(())
///     }
/// }
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// let weights = Weights::options().open_source(Blob(std::fs::read(path)?))?;
/// assert!(!weights.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[allow(clippy::len_without_is_empty)]
pub trait Source: Send + Sync {
    /// The number of bytes, which must not change.
    fn len(&self) -> u64;

    /// Fills each buffer with the bytes from its offset on. No range is empty or reaches past the end. The
    /// ranges may be fetched side by side, and several threads may call this at once.
    ///
    /// # Errors
    ///
    /// If any range cannot be read whole.
    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()>;

    /// As [`read`](Self::read), for a source that can stall. While it waits it should ask `is_stopped` every
    /// tenth of a second or so, and fail once the answer is yes.
    ///
    /// # Errors
    ///
    /// As [`read`](Self::read).
    fn read_until(
        &self,
        ranges: &mut [(u64, &mut [u8])],
        _is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> io::Result<()> {
        self.read(ranges)
    }

    /// How many requests of a few megabytes must be in flight to reach full speed.
    fn concurrency(&self) -> usize {
        1
    }

    /// Ranges with at most this many bytes between them are cheaper to read as one.
    fn join_gap(&self) -> usize {
        4 << 10
    }
}

/// Files by path, such as a bucket. Open one of its files or folders with
/// [`OpenOptions::open_store`](crate::OpenOptions::open_store).
///
/// Paths are relative, with `/` between names, and the root's is empty. Those that come from a file, such
/// as the names of shards, never lead outside that file's folder.
pub trait Store: Send + Sync {
    /// What lies directly in `folder`, in any order.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::Unsupported`] if this store cannot list, in which case the usual names of a model's
    /// files are tried.
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>>;

    /// The file at `path`.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::NotFound`] or [`io::ErrorKind::IsADirectory`] if no file has that path.
    fn open(&self, path: &str) -> io::Result<Box<dyn Source>>;

    /// A copy of the file in the file system, which is then read in its place.
    fn local_copy(&self, _path: &str) -> Option<PathBuf> {
        None
    }

    /// What messages call `path`, such as a URL without its credentials.
    fn describe(&self, path: &str) -> String {
        path.to_owned()
    }

    /// How many files are worth opening side by side.
    fn concurrency(&self) -> usize {
        1
    }
}

/// A file or a folder, as [`Store::list`] gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreEntry {
    name: String,
    size: Option<u64>,
}

impl StoreEntry {
    /// A file of `size` bytes. The name has no folder in it.
    pub fn file(name: impl Into<String>, size: u64) -> Self {
        Self { name: name.into(), size: Some(size) }
    }

    /// A subfolder. The name has no slash.
    pub fn folder(name: impl Into<String>) -> Self {
        Self { name: name.into(), size: None }
    }

    /// Its name within the folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of a file. `None` for a folder.
    pub fn size(&self) -> Option<u64> {
        self.size
    }
}

macro_rules! forward {
    ($pointer:ident) => {
        impl<S: Source + ?Sized> Source for $pointer<S> {
            fn len(&self) -> u64 {
                S::len(self)
            }

            fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
                S::read(self, ranges)
            }

            fn read_until(
                &self,
                ranges: &mut [(u64, &mut [u8])],
                is_stopped: &(dyn Fn() -> bool + Sync),
            ) -> io::Result<()> {
                S::read_until(self, ranges, is_stopped)
            }

            fn concurrency(&self) -> usize {
                S::concurrency(self)
            }

            fn join_gap(&self) -> usize {
                S::join_gap(self)
            }
        }

        impl<S: Store + ?Sized> Store for $pointer<S> {
            fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
                S::list(self, folder)
            }

            fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
                S::open(self, path)
            }

            fn local_copy(&self, path: &str) -> Option<PathBuf> {
                S::local_copy(self, path)
            }

            fn describe(&self, path: &str) -> String {
                S::describe(self, path)
            }

            fn concurrency(&self) -> usize {
                S::concurrency(self)
            }
        }
    };
}

forward!(Arc);
forward!(Box);
