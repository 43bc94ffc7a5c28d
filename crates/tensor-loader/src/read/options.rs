use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::fetch::DirectIo;
use crate::Progress;
use crate::options::Observer;

/// How one call reads: [`load`](Self::load), [`load_into`](Self::load_into) or [`stream`](Self::stream).
///
/// What is not set here comes from the [`OpenOptions`](crate::OpenOptions) of the tensors, whichever of them
/// has a setting.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use tensor_loader::{ReadOptions, Weights};
///
/// let weights = Weights::open(path)?;
/// let mut uploaded = 0;
/// ReadOptions::new().threads(4).stream(weights.tensors(), |chunk| {
///     uploaded += chunk.bytes().len();
///     Ok(())
/// })?;
/// assert_eq!(uploaded, weights.tensors().map(|tensor| tensor.byte_len()).sum::<usize>());
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone)]
pub struct ReadOptions {
    pub(super) threads: Option<usize>,
    pub(super) observer: Option<Arc<Observer>>,
    pub(super) direct_io: Option<DirectIo>,
    pub(super) buffer_bytes: usize,
    pub(super) in_flight_bytes: usize,
    pub(super) keep_order: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            threads: None,
            observer: None,
            direct_io: None,
            buffer_bytes: 64 << 20,
            in_flight_bytes: 128 << 20,
            keep_order: false,
        }
    }
}

impl ReadOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// As [`OpenOptions::threads`](crate::OpenOptions::threads).
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// As [`OpenOptions::on_progress`](crate::OpenOptions::on_progress). The total is that of the whole call.
    #[must_use]
    pub fn on_progress(
        mut self,
        observer: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// As [`OpenOptions::direct_io`](crate::OpenOptions::direct_io).
    #[must_use]
    pub fn direct_io(mut self, direct: bool) -> Self {
        self.direct_io = Some(direct.into());
        self
    }

    /// The most that the buffers of a [`stream`](Self::stream) take together. 64 MiB by default, and never
    /// less than 4 KiB.
    #[must_use]
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.buffer_bytes = bytes;
        self
    }

    /// The most that is asked of a disk or a [`Source`](crate::Source) at a time. 128 MiB by default.
    ///
    /// A tensor whose every row needs bytes from all over, such as a transposed one, is fetched whole from a
    /// source, whatever its size. A stream may do the same with a local one whose rows are shorter than a page.
    #[must_use]
    pub fn in_flight_bytes(mut self, bytes: usize) -> Self {
        self.in_flight_bytes = bytes;
        self
    }

    /// Whether a [`stream`](Self::stream) gives the tensors in the caller's order rather than in the order
    /// in which they lie in their files. Off by default.
    #[must_use]
    pub fn keep_order(mut self, keep: bool) -> Self {
        self.keep_order = keep;
        self
    }
}

impl fmt::Debug for ReadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadOptions")
            .field("threads", &self.threads)
            .field("direct_io", &self.direct_io)
            .field("buffer_bytes", &self.buffer_bytes)
            .field("in_flight_bytes", &self.in_flight_bytes)
            .field("keep_order", &self.keep_order)
            .finish_non_exhaustive()
    }
}
