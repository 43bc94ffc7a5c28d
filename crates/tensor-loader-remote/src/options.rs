use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use object_store::ObjectStore;
use tensor_loader::{Notice, OpenOptions, Result, SaveOptions, Scan, Tree, Weights};

use crate::event::{Event, Observer};
use crate::net::{Cancel, Patience};
use crate::settings::Settings;
use crate::stores::{self, Bucket, Found};
use crate::variables::Variables;

/// A connection to a cloud's store carries 50 to 100 MB/s, and waits for each answer.
const CONNECTIONS: usize = 32;
/// Each may get a thread.
const MOST_CONNECTIONS: usize = 1024;

/// How to reach a store.
///
/// ```no_run
/// use tensor_loader::Weights;
/// use tensor_loader_remote::RemoteOptions;
///
/// let remote = RemoteOptions::new().connections(128).variables([("AWS_PROFILE", "training")]);
/// let weights = remote.open("s3://checkpoints/run-7/", &Weights::options())?;
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone)]
pub struct RemoteOptions {
    variables: Option<Variables>,
    connections: usize,
    timeout: Duration,
    is_cancelled: Cancel,
    observer: Observer,
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self {
            variables: None,
            connections: CONNECTIONS,
            timeout: Patience::DEFAULT,
            is_cancelled: Arc::new(|| false),
            observer: Arc::new(|_| {}),
        }
    }
}

impl RemoteOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes credentials and endpoints from these pairs, in place of the process's environment. Proxies and
    /// the system's certificates still come from that.
    #[must_use]
    pub fn variables(
        mut self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.variables =
            Some(Variables::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into()))));
        self
    }

    /// The most requests in flight for one opened URL, from 1 to 1,024. The default is 32.
    #[must_use]
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections.clamp(1, MOST_CONNECTIONS);
        self
    }

    /// How long a request may go without a byte, retries included, before it fails. The default is 48 s.
    ///
    /// Pauses that the server asks for do not count. They may add up to 15 times as much.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Each thread that waits for the store calls `is_cancelled` ten times a second, and fails once that is
    /// true. Unlike an observer of progress, this also ends the opening of a URL.
    #[must_use]
    pub fn cancel_when(mut self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.is_cancelled = Arc::new(is_cancelled);
        self
    }

    /// Calls `observer` with each [`Event`], such as a long wait, on the thread that meets it.
    #[must_use]
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observer = Arc::new(observer);
        self
    }

    /// Opens the file, index or folder at a URL.
    ///
    /// # Errors
    ///
    /// As [`open`](crate::open).
    pub fn open(&self, url: &str, options: &OpenOptions) -> Result<Weights> {
        let (store, path) = self.connect(url)?;
        options.open_store(store, &path)
    }

    /// Opens a file, an index or a folder in a store of your own, which brings its own credentials and retries.
    ///
    /// # Errors
    ///
    /// As [`open`](crate::open).
    pub fn open_object_store(
        &self,
        store: Arc<dyn ObjectStore>,
        path: &str,
        options: &OpenOptions,
    ) -> Result<Weights> {
        options.open_store(Bucket::given(store, path, &self.settings()), path)
    }

    /// As [`Tree::open`], for a URL.
    ///
    /// # Errors
    ///
    /// As [`open`](crate::open).
    pub fn open_tree(&self, url: &str, options: &OpenOptions) -> Result<Tree> {
        let (store, path) = self.connect(url)?;
        options.open_tree_in(store, &path)
    }

    /// As [`tensor_loader::scan`], for a URL.
    ///
    /// # Errors
    ///
    /// As [`open`](crate::open).
    pub fn scan(&self, url: &str, options: &OpenOptions) -> Result<Scan> {
        let (store, path) = self.connect(url)?;
        tensor_loader::scan_store(store, &path, options)
    }

    /// As [`SaveOptions::save_model`], into a bucket. A URL that ends in a slash is a folder.
    ///
    /// ```no_run
    /// use tensor_loader::{SaveOptions, Weights};
    ///
    /// let model = Weights::open("checkpoint-500")?;
    /// tensor_loader_remote::RemoteOptions::new().save_model("s3://models/served/", &model, &SaveOptions::new())?;
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`target`](Self::target) and [`SaveOptions::save_model`].
    pub fn save_model(&self, url: &str, model: &Weights, options: &SaveOptions) -> Result<Vec<Notice>> {
        let (options, path) = self.target(url, options.clone())?;
        options.save_model(path, model)
    }

    /// Gives `options` for writing into the bucket of `url`, and the path within it, for any of their methods.
    ///
    /// # Errors
    ///
    /// If the URL does not begin with `s3://`, `gs://` or `az://`, or a variable is bad.
    pub fn target(&self, url: &str, options: SaveOptions) -> Result<(SaveOptions, PathBuf)> {
        let (store, path) = stores::connect_to_write(url, &self.settings()).map_err(about(url))?;
        Ok((options.store(store), path.into()))
    }

    fn connect(&self, url: &str) -> io::Result<Found> {
        stores::connect(url, &self.settings()).map_err(about(url))
    }

    fn settings(&self) -> Settings {
        Settings {
            variables: self.variables.clone().unwrap_or_else(Variables::of_process),
            connections: self.connections,
            patience: Patience::new(self.timeout),
            is_cancelled: self.is_cancelled.clone(),
            observer: self.observer.clone(),
        }
    }
}

fn about(url: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", crate::redact(url)))
}

impl fmt::Debug for RemoteOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteOptions")
            .field("connections", &self.connections)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
