//! `tensor_loader.open`.

use std::collections::HashMap;
use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyMemoryView, PyString};
use tensor_loader::OpenOptions;

use crate::weights::Weights;
use crate::{interrupt, notice, remote};

enum Input {
    Path(PathBuf),
    Url(String),
    Contents(PyBackedBytes),
}

impl Input {
    fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(url) = source.extract::<&str>()
            && tensor_loader_remote::is_url(url)
        {
            return Ok(Self::Url(url.to_owned()));
        }
        if source.is_instance_of::<PyString>() || source.hasattr("__fspath__")? {
            let path: PathBuf = source.extract()?;
            return remote::refuse_hub_name(&path).map(|()| Self::Path(path));
        }
        let contents = if source.hasattr("read")? { source.call_method0("read")? } else { source.clone() };
        if let Ok(bytes) = contents.cast::<PyBytes>() {
            return Ok(Self::Contents(bytes.clone().into()));
        }
        // Any other buffer could change while it is open, so it is copied.
        let Ok(buffer) = PyMemoryView::from(&contents) else {
            let given = source.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "expected a path, a URL, bytes or a binary file, not {given}"
            )));
        };
        Ok(Self::Contents(buffer.call_method0("tobytes")?.extract()?))
    }
}

/// Opens a file, a folder, a URL or the contents of a file. Reads no tensor data, and executes nothing.
#[pyfunction]
#[pyo3(signature = (
    source, *, mmap = true, verify_checksums = false, verify_reads = true, threads = 0, limits = None, vouch_for = None
))]
pub(crate) fn open(
    source: &Bound<'_, PyAny>,
    mmap: bool,
    verify_checksums: bool,
    verify_reads: bool,
    threads: usize,
    limits: Option<HashMap<String, u64>>,
    vouch_for: Option<Vec<String>>,
) -> PyResult<Weights> {
    let options = OpenOptions::default()
        .mmap(mmap)
        .verify_checksums(verify_checksums)
        .verify_reads(verify_reads)
        .threads(threads);
    let mut options = vouch_for.into_iter().flatten().fold(options, OpenOptions::vouch_for);
    for (name, value) in limits.into_iter().flatten() {
        options = options.limit(name.parse().map_err(PyValueError::new_err)?, value);
    }
    let input = Input::new(source)?;
    let is_remote = matches!(input, Input::Url(_));
    let inner = interrupt::abandonable(source.py(), move || match input {
        Input::Path(path) => options.open(path),
        Input::Url(url) => remote::options().open(&url, &options),
        Input::Contents(bytes) => options.from_bytes(bytes),
    })?;
    notice::warn(source.py(), inner.notices(), &[])?;
    Ok(Weights { inner, is_remote, warns: true })
}
