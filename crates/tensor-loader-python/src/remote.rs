//! What Python adds to opening a URL.

use std::path::Path;
use std::thread;

use pyo3::exceptions::PyFileNotFoundError;
use pyo3::prelude::*;
use tensor_loader_remote::{Event, RemoteOptions, hub_url_for};

const ENOENT: i32 = 2;

pub(crate) fn options() -> RemoteOptions {
    RemoteOptions::new().on_event(log)
}

/// `source` without the parts of a URL that can hold credentials.
#[pyfunction]
pub(crate) fn redact(source: &str) -> String {
    tensor_loader_remote::redact(source)
}

/// On a thread of its own, since whoever waits for the request may hold the GIL.
fn log(event: &Event) {
    let message = event.to_string();
    let warn = |py: Python<'_>| {
        let logger = py.import("logging")?.call_method1("getLogger", ("tensor_loader",))?;
        logger.call_method1("warning", (message,)).map(drop)
    };
    // A message that cannot be logged is no reason to fail a read.
    drop(thread::Builder::new().spawn(|| Python::try_attach(warn).map(drop)));
}

/// Fails for an `owner/name` that is no path, and gives the URL that was probably meant.
pub(crate) fn refuse_hub_name(path: &Path) -> PyResult<()> {
    // In a folder that exists it may be the prefix of a checkpoint, which is no file.
    let Some(url) = hub_url_for(path).filter(|_| !path.parent().is_some_and(Path::exists)) else {
        return Ok(());
    };
    let reason = format!("No such file or directory (for a model on the Hugging Face Hub, write {url})");
    Err(PyFileNotFoundError::new_err((ENOENT, reason, path.as_os_str().to_owned())))
}
