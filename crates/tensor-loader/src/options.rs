use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Limit;

pub(crate) type Observer = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;

/// How to open a file, and how its tensors are read afterwards. Start from
/// [`Weights::options`](crate::Weights::options).
///
/// ```no_run
/// use tensor_loader::{Limit, Weights};
///
/// let weights = Weights::options().mmap(false).limit(Limit::Expansion, 1 << 30).open("upload.pt")?;
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone)]
pub struct OpenOptions {
    pub(crate) mmap: bool,
    pub(crate) verify_checksums: bool,
    pub(crate) verify_reads: bool,
    pub(crate) direct_io: bool,
    pub(crate) limits: [Option<u64>; Limit::COUNT],
    pub(crate) threads: usize,
    #[cfg(feature = "write")]
    pub(crate) scratch_folder: Option<PathBuf>,
    pub(crate) observer: Option<Arc<Observer>>,
    pub(crate) vouched: Vec<String>,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            mmap: true,
            verify_checksums: false,
            verify_reads: true,
            direct_io: true,
            limits: [None; Limit::COUNT],
            threads: 0,
            #[cfg(feature = "write")]
            scratch_folder: None,
            observer: None,
            vouched: Vec::new(),
        }
    }
}

impl OpenOptions {
    /// Whether files are read on demand and lent through maps (the default), or read whole into memory on
    /// opening, after which they may change freely.
    ///
    /// A read that copies never touches a map, and fails with [`ErrorKind::Io`](crate::ErrorKind::Io) if its
    /// file has been written to. But a file must not be changed or cut while bytes are borrowed from its map,
    /// as by [`Tensor::bytes`](crate::Tensor::bytes): they would change, or the process would be killed.
    #[must_use]
    pub fn mmap(mut self, mmap: bool) -> Self {
        self.mmap = mmap;
        self
    }

    /// Whether opening checks the CRC of every zip entry, which reads the whole file. Off by default.
    /// Deflated data is always checked as it is inflated.
    #[must_use]
    pub fn verify_checksums(mut self, verify: bool) -> Self {
        self.verify_checksums = verify;
        self
    }

    /// Whether a call that copies a whole zip entry checks its CRC, in the same pass. On by default.
    ///
    /// A slice of an entry reads only its own bytes, so it is not checked, and neither are borrowed bytes.
    #[must_use]
    pub fn verify_reads(mut self, verify: bool) -> Self {
        self.verify_reads = verify;
        self
    }

    /// Whether large reads of a file that is not in the system's cache go past that cache, which is faster
    /// (the default). Turn it off to leave the cache filled for the next process.
    #[must_use]
    pub fn direct_io(mut self, direct: bool) -> Self {
        self.direct_io = direct;
        self
    }

    /// Replaces the default of a limit.
    #[must_use]
    pub fn limit(mut self, limit: Limit, value: u64) -> Self {
        self.limits[limit as usize] = Some(value);
        self
    }

    /// The most threads that one read or write of these tensors uses. 0, the default, means one for each
    /// core, and more while they wait for a disk or a [`Source`](crate::Source). With 1 none is ever started.
    ///
    /// They live for one call, so reading works in a forked child. With the feature `rayon`, a call from
    /// inside a [rayon](https://docs.rs/rayon) pool uses that pool instead.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Once 64 MiB of inflated data is held in memory, puts more into unnamed files in this folder.
    ///
    /// Data is held when a whole file is compressed, or when a small part of a deflated entry is read.
    #[cfg(feature = "write")]
    #[must_use]
    pub fn scratch_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.scratch_folder = Some(folder.into());
        self
    }

    /// Declares that a setting of a quantizer or of an adapter does not change the weights. Dequantizing and
    /// merging refuse each setting that they do not know, by the name to give here. `"first-rank"` accepts the
    /// first rank's copy of a tensor that differs between the ranks of a checkpoint.
    #[must_use]
    pub fn vouch_for(mut self, setting: impl Into<String>) -> Self {
        self.vouched.push(setting.into());
        self
    }

    /// Calls `observer` every few megabytes while these tensors are read, loaded or written, from any
    /// thread. If it breaks, the work stops with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    #[must_use]
    pub fn on_progress(
        mut self,
        observer: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }
}

impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions")
            .field("mmap", &self.mmap)
            .field("verify_checksums", &self.verify_checksums)
            .field("verify_reads", &self.verify_reads)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// How far one call has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub(crate) done: u64,
    pub(crate) total: u64,
}

impl Progress {
    /// Bytes of tensor data so far.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// Bytes of tensor data in the whole call.
    pub fn total(&self) -> u64 {
        self.total
    }
}
