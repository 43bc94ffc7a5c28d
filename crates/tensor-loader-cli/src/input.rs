//! What a command reads or writes: a path, or a URL.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tensor_loader::{OpenOptions, SaveOptions, Scan, Weights};
#[cfg(feature = "remote")]
use tensor_loader_remote::RemoteOptions;

use crate::failure::Failure;
#[cfg(feature = "remote")]
use crate::output::{self, style};

#[cfg(feature = "remote")]
fn remote() -> RemoteOptions {
    RemoteOptions::new().on_event(|event| output::message(style::WARNING, "note", event))
}

pub(crate) fn open(path: &Path, options: &OpenOptions) -> Result<Weights> {
    open_until(path, options, || false)
}

/// For a command that catches signals: no wait for a store outlasts `is_stopped`.
#[cfg_attr(not(feature = "remote"), allow(unused_variables))]
pub(crate) fn open_until(
    path: &Path,
    options: &OpenOptions,
    is_stopped: impl Fn() -> bool + Send + Sync + 'static,
) -> Result<Weights> {
    #[cfg(feature = "remote")]
    if let Some(url) = as_url(path) {
        return Ok(remote().cancel_when(is_stopped).open(url, options)?);
    }
    options.open(local(path)?).map_err(|error| with_suggestion(error, path))
}

/// The options and the path with which to write to `target`.
#[cfg_attr(not(feature = "remote"), allow(unused_variables))]
pub(crate) fn aim_until(
    target: &Path,
    options: SaveOptions,
    is_stopped: impl Fn() -> bool + Send + Sync + 'static,
) -> Result<(SaveOptions, PathBuf)> {
    #[cfg(feature = "remote")]
    if let Some(url) = as_url(target) {
        return Ok(remote().cancel_when(is_stopped).target(url, options)?);
    }
    Ok((options, local(target)?.to_owned()))
}

pub(crate) fn scan(path: &Path, options: &OpenOptions) -> Result<Scan> {
    #[cfg(feature = "remote")]
    if let Some(url) = as_url(path) {
        return Ok(remote().scan(url, options)?);
    }
    tensor_loader::scan(local(path)?, options).map_err(|error| with_suggestion(error, path))
}

#[cfg_attr(not(feature = "remote"), allow(unused_variables))]
fn with_suggestion(error: tensor_loader::Error, path: &Path) -> anyhow::Error {
    #[cfg(feature = "remote")]
    if let Some(url) = tensor_loader_remote::hub_url_for(path) {
        return Failure::refusal(error)
            .hint(format!("for a model on the Hugging Face Hub, write {url}"))
            .into();
    }
    error.into()
}

/// What the library's messages call `path`.
pub(crate) fn label(path: &Path) -> String {
    #[cfg(feature = "remote")]
    if let Some(url) = as_url(path) {
        return tensor_loader_remote::redact(url);
    }
    path.display().to_string()
}

/// Refuses a URL, without quoting it.
fn local(path: &Path) -> Result<&Path> {
    if as_url(path).is_some() {
        bail!(Failure::usage(
            "a URL needs the Cargo feature `remote`, which this build of the command lacks"
        ));
    }
    Ok(path)
}

/// A path that only looks like a URL, such as `runs://a.pt` for a folder `runs:`, stays one if it exists.
pub(crate) fn as_url(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.contains("://") && !path.exists())
}
