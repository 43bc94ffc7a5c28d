//! Models to serve, and options that reach only a given server.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use tensor_loader::{DType, Error, ErrorKind, Result, Tensor, Weights};
use tensor_loader_remote::{Event, RemoteOptions};

use crate::server::{Reply, Request, Server, folder};

/// Long enough for a busy machine, and short enough to sit out.
pub(crate) const SHORT: Duration = Duration::from_secs(4);
pub(crate) const SECRET: &str = "s3cr3t";

pub(crate) fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

/// Every store's endpoint is `server`, and every cloud has static credentials. `more` replaces these.
pub(crate) fn remote_with(server: &Server, more: &[(&str, &str)]) -> RemoteOptions {
    let endpoints = ["AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT", "HF_ENDPOINT"];
    let metadata_services = ["AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT"];
    let credentials = [
        ("AWS_ACCESS_KEY_ID", "tester"),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("GOOGLE_BEARER_TOKEN", SECRET),
        ("AZURE_STORAGE_ACCOUNT_NAME", "tester"),
        ("AZURE_STORAGE_SAS_TOKEN", "sv=1&sig=s3cr3t"),
    ];
    let addresses = endpoints.into_iter().chain(metadata_services).map(|name| (name, server.url.as_str()));
    RemoteOptions::new().variables(addresses.chain(credentials).chain(more.iter().copied()))
}

pub(crate) fn remote(server: &Server) -> RemoteOptions {
    remote_with(server, &[])
}

/// Also gives a function that takes the events so far.
pub(crate) fn observed(remote: RemoteOptions) -> (RemoteOptions, impl Fn() -> Vec<Event>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let seen = events.clone();
    let remote = remote.on_event(move |event| seen.lock().unwrap().push(event.clone()));
    (remote, move || std::mem::take(&mut *events.lock().unwrap()))
}

pub(crate) fn open(remote: &RemoteOptions, url: &str) -> Result<Weights> {
    remote.open(url, &Weights::options())
}

/// `path`, whose first two parts are a bucket and a folder or an owner and a name, under each scheme.
pub(crate) fn urls(server: &Server, path: &str) -> [String; 5] {
    ["s3:/", "gs:/", "az:/", "hf:/", &server.url].map(|start| format!("{start}/{path}"))
}

pub(crate) type Contents = Vec<(String, DType, Vec<usize>, Vec<u8>)>;

pub(crate) fn contents(weights: &Weights) -> Result<Contents> {
    let loaded = tensor_loader::load(weights.tensors().filter(Tensor::has_data))?;
    let describe = |tensor: &Tensor| {
        Ok((tensor.name().to_owned(), tensor.dtype(), tensor.shape().to_vec(), tensor.bytes()?.into_owned()))
    };
    loaded.iter().map(describe).collect()
}

pub(crate) fn fetch(remote: &RemoteOptions, url: &str) -> Result<Contents> {
    contents(&open(remote, url)?)
}

pub(crate) fn matrix(name: &str, seed: u32, rows: usize, columns: usize) -> Tensor {
    let values: Vec<_> =
        (0..(rows * columns) as u32).map(|index| index.wrapping_mul(2_654_435_761) ^ seed).collect();
    Tensor::from_slice(name, &values, &[rows, columns]).unwrap()
}

/// A served folder, with a model of 3 MB at [`MODEL`].
pub(crate) struct Shelf(TempDir);

pub(crate) const MODEL: &str = "team/model/model.safetensors";

impl Shelf {
    pub(crate) fn new() -> Self {
        let shelf = Self(TempDir::new().unwrap());
        shelf.save(MODEL, &[matrix("a", 1, 512, 512), matrix("b", 2, 256, 1024), matrix("c", 3, 1024, 256)]);
        shelf
    }

    /// Its folder is made.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn save(&self, name: &str, tensors: &[Tensor]) {
        tensor_loader::save(self.path(name), tensors).unwrap();
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn contents(&self, name: &str) -> Contents {
        contents(&Weights::open(self.path(name)).unwrap()).unwrap()
    }

    pub(crate) fn serve(&self) -> Server {
        self.serve_with(|_, reply| reply)
    }

    /// `change` gets each right answer, and gives the one to send.
    pub(crate) fn serve_with(
        &self,
        change: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
    ) -> Server {
        let root = self.0.path().to_owned();
        Server::new(move |request| change(request, folder::answer(&root, request)))
    }

    /// Compares without printing megabytes.
    #[track_caller]
    pub(crate) fn assert_gives(&self, name: &str, remote: &RemoteOptions, url: &str) {
        assert!(fetch(remote, url).unwrap() == self.contents(name), "{url} gives other tensors");
    }
}

/// The error of a store, which must say each of `words`, and no secret.
#[track_caller]
pub(crate) fn io_error<T>(outcome: Result<T>, words: &[&str]) -> Error {
    let error = outcome.err().expect("it did not fail");
    assert_eq!(error.kind(), ErrorKind::Io, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    assert_keeps_secret(&error);
    error
}

#[track_caller]
pub(crate) fn assert_keeps_secret(value: &impl Debug) {
    assert!(!format!("{value:?}").contains(SECRET), "{value:?}");
}
