//! `tensor_loader.open`.

use std::collections::HashMap;
use std::path::{self, PathBuf};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyMemoryView, PyString};
use tensor_loader::OpenOptions;

use crate::history::History;
use crate::weights::Weights;
use crate::{interrupt, notice, remote};

pub(crate) enum Input {
    Path(PathBuf),
    Url(String),
    Contents(PyBackedBytes),
}

impl Input {
    /// `None` unless it is a path or a URL.
    pub(crate) fn place(source: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        if let Ok(url) = source.extract::<&str>()
            && tensor_loader_remote::is_url(url)
        {
            return Ok(Some(Self::Url(url.to_owned())));
        }
        if source.is_instance_of::<PyString>() || source.hasattr("__fspath__")? {
            let path: PathBuf = source.extract()?;
            return remote::refuse_hub_name(&path).map(|()| Some(Self::Path(path)));
        }
        Ok(None)
    }

    pub(crate) fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Some(place) = Self::place(source)? {
            return Ok(place);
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

    pub(crate) fn open(self, py: Python<'_>, options: OpenOptions) -> PyResult<tensor_loader::Weights> {
        interrupt::abandonable(py, move || match self {
            Self::Path(path) => options.open(path),
            Self::Url(url) => remote::options().open(&url, &options),
            Self::Contents(bytes) => options.from_bytes(bytes),
        })
    }

    /// What opens it again in another process, whose working folder may be another.
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Path(path) => {
                path::absolute(path).as_deref().unwrap_or(path).as_os_str().into_bound_py_any(py)
            }
            Self::Url(url) => url.into_bound_py_any(py),
            Self::Contents(bytes) => bytes.into_bound_py_any(py),
        }
    }
}

pub(crate) fn with_limits(
    mut options: OpenOptions,
    limits: Option<&HashMap<String, u64>>,
) -> PyResult<OpenOptions> {
    for (name, &value) in limits.into_iter().flatten() {
        options = options.limit(name.parse().map_err(PyValueError::new_err)?, value);
    }
    Ok(options)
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
    let py = source.py();
    let options = OpenOptions::default()
        .mmap(mmap)
        .verify_checksums(verify_checksums)
        .verify_reads(verify_reads)
        .threads(threads);
    let options =
        with_limits(vouch_for.iter().flatten().fold(options, OpenOptions::vouch_for), limits.as_ref())?;
    let keywords = PyDict::new(py);
    keywords.set_item("mmap", mmap)?;
    keywords.set_item("verify_checksums", verify_checksums)?;
    keywords.set_item("verify_reads", verify_reads)?;
    keywords.set_item("threads", threads)?;
    keywords.set_item("limits", limits)?;
    keywords.set_item("vouch_for", vouch_for)?;

    let input = Input::new(source)?;
    let history = History::begin(py, "open", (input.to_python(py)?, keywords))?;
    let is_remote = matches!(input, Input::Url(_));
    let inner = input.open(py, options)?;
    notice::warn(py, inner.notices(), &[])?;
    Ok(Weights { inner, is_remote, warns: true, history })
}
