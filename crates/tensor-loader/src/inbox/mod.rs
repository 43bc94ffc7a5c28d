//! For a caller that cannot block: it is told which bytes are needed, fetches them in its own time, and hands them in.
//!
//! The files are an ordinary [`Store`], whose reads fail for bytes that have not come yet, and note them. No failure to
//! read is ever remembered, so the same work can then be tried again.

mod files;
mod need;
mod supplies;
mod task;
#[cfg(all(test, feature = "pytorch", feature = "numpy", feature = "ctranslate2", feature = "safetensors"))]
mod tests;

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use self::files::Files;
pub use self::need::{Need, Next};
pub use self::task::{Stream, Task};
use crate::{OpenOptions, ReadOptions, Result, Store, Tensor, Weights};

/// Files whose bytes the caller hands in when it is asked, as a browser's `fetch` or an async runtime can.
///
/// Nothing here waits for bytes. Each piece of work either gives its result, or says which ranges it [`Need`]s.
///
/// ```
/// use tensor_loader::{Inbox, Need, Next, ReadOptions, Result, Weights};
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// let file = std::fs::read(path)?;
/// // A real one would await all of them side by side.
/// let fetch = |need: Need| need.supply(file[need.range().start as usize..need.range().end as usize].to_vec());
///
/// let inbox = Inbox::new([("mlp.pt", file.len() as u64)]);
/// let mut opening = inbox.open(&Weights::options(), "mlp.pt");
/// let weights = loop {
///     match opening.advance()? {
///         Next::Needs(needs) => needs.into_iter().try_for_each(fetch)?,
///         Next::Ready(weights) => break weights,
///     }
/// };
///
/// let (mut stream, mut uploaded) = (inbox.stream(&ReadOptions::new(), [weights.tensor("model.mlp.0.bias")?])?, 0);
/// loop {
///     match stream.advance()? {
///         Next::Needs(needs) => needs.into_iter().try_for_each(fetch)?,
///         Next::Ready(Some(chunk)) => uploaded += chunk.bytes().len(),
///         Next::Ready(None) => break,
///     }
/// }
/// assert_eq!(uploaded, 256);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Inbox(Arc<Files>);

impl Inbox {
    /// Each file has a size and a path, which is relative, with `/` between names.
    pub fn new(files: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Self {
        Self(Arc::new(Files::new(files.into_iter().map(|(path, size)| (path.into(), size)).collect())))
    }

    /// Opens a file or a folder, as [`OpenOptions::open_store`] does. The path of the root is empty.
    pub fn open(
        &self,
        options: &OpenOptions,
        path: &str,
    ) -> Task<impl FnMut() -> Result<Weights> + Send + use<>> {
        let (options, store, path) = (options.clone(), self.store(), path.to_owned());
        self.task(move || options.open_store(store.clone(), &path))
    }

    /// Any other `work` that reads these files, such as a step of [`Weights`] or the read of a small tensor. Outside a
    /// task, such a read fails with [`std::io::ErrorKind::WouldBlock`].
    ///
    /// It is run anew whenever bytes were missing, and all that it is handed stays in memory until it is done. It must not
    /// advance another task of this inbox, since those take turns.
    pub fn task<T, F: FnMut() -> Result<T>>(&self, work: F) -> Task<F> {
        Task::new(&self.0, work)
    }

    /// Reads `tensors` in chunks, as [`ReadOptions::stream`] does, and in the same order.
    ///
    /// It asks for a quarter of [`buffer_bytes`](ReadOptions::buffer_bytes) at a time. The input of a tensor that is
    /// deflated or transposed in its file is asked for whole.
    ///
    /// # Errors
    ///
    /// If a tensor has no data, or together they exceed [`Limit::Expansion`](crate::Limit::Expansion).
    pub fn stream(
        &self,
        options: &ReadOptions,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<Stream> {
        Stream::new(&self.0, options, tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect())
    }

    /// The files, for a [`task`](Self::task) that scans them or opens them in another way.
    pub fn store(&self) -> Arc<dyn Store> {
        Files::store(&self.0)
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.0.sizes).finish()
    }
}
