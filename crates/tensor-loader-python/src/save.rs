//! Writing a model to a path, a URL or a file of Python.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyString};
use tensor_loader::{Notice, QuantizeMode, Result, SaveOptions};

use crate::error::{exception, in_python};
use crate::progress::Observer;
use crate::weights::Weights;
use crate::{interrupt, notice, remote, value};

#[pymethods]
impl Weights {
    /// Writes the model, as `tensor_loader.save` describes, and gives the files that were written.
    #[pyo3(signature = (
        path, metadata = None, *, format = None, dtype = None, max_shard_size = None, overwrite = true,
        compress = false, keep_integers = false, skip_unsupported = false, requantize = None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn save(
        &self,
        path: &Bound<'_, PyAny>,
        metadata: Option<&Bound<'_, PyMapping>>,
        format: Option<&str>,
        dtype: Option<&Bound<'_, PyAny>>,
        max_shard_size: Option<&Bound<'_, PyAny>>,
        overwrite: bool,
        compress: bool,
        keep_integers: bool,
        skip_unsupported: bool,
        requantize: Option<&str>,
    ) -> PyResult<Vec<OsString>> {
        let options = SaveOptions::new().overwrite(overwrite).compress(compress);
        let options = options.keep_integers(keep_integers).skip_unsupported(skip_unsupported);
        let format = format.map(str::parse).transpose().map_err(exception)?;
        let options = format.into_iter().fold(options, SaveOptions::format);
        let options =
            max_shard_size.map(size).transpose()?.into_iter().fold(options, SaveOptions::max_shard_size);
        let options = metadata.into_iter().try_fold(options, with_metadata)?;
        let cast = dtype.map(|dtype| self.cast(dtype)).transpose()?;
        let model = &cast.as_ref().unwrap_or(self).inner;
        let written = write(model, path, options, requantize)?;
        notice::warn(path.py(), &written.notices, model.notices()).map(|()| written.files)
    }
}

enum Target {
    Path(PathBuf),
    Url(String),
    File(Py<PyAny>),
}

impl Target {
    fn new(target: &Bound<'_, PyAny>) -> PyResult<Self> {
        match target.extract::<&str>() {
            Ok(url) if tensor_loader_remote::is_url(url) => Ok(Self::Url(url.to_owned())),
            _ if target.is_instance_of::<PyString>() || target.hasattr("__fspath__")? => {
                Ok(Self::Path(target.extract()?))
            }
            _ if target.hasattr("write")? => Ok(Self::File(target.clone().unbind())),
            _ => {
                let given = target.get_type().name()?;
                Err(PyTypeError::new_err(format!(
                    "the target is a path, a URL or a binary file, not {given}"
                )))
            }
        }
    }

    fn write(
        &self,
        model: &tensor_loader::Weights,
        options: SaveOptions,
        mode: Option<QuantizeMode>,
        observer: &Observer,
    ) -> Result<Written> {
        let (options, path) = match self {
            Self::File(file) => {
                let notices = options.plan_model_stream(model)?.write(PythonFile(file))?;
                return Ok(Written { files: Vec::new(), notices });
            }
            Self::Path(path) => (options, path.clone()),
            Self::Url(url) => {
                let observer = observer.clone();
                remote::options().cancel_when(move || observer.is_interrupted()).target(url, options)?
            }
        };
        let plan = match mode {
            Some(mode) => options.plan_requantize(model, path, mode)?,
            None => options.plan_model(path, model)?,
        };
        Ok(Written {
            notices: plan.save()?,
            files: plan.files().iter().map(|file| file.path().into()).collect(),
        })
    }
}

struct Written {
    files: Vec<OsString>,
    notices: Vec<Notice>,
}

/// With a `mode`, it writes one CTranslate2 model from another.
fn write(
    model: &tensor_loader::Weights,
    target: &Bound<'_, PyAny>,
    options: SaveOptions,
    mode: Option<&str>,
) -> PyResult<Written> {
    let (py, target) = (target.py(), Target::new(target)?);
    let mode = mode.map(str::parse::<QuantizeMode>).transpose();
    let mode = mode.map_err(|error| PyValueError::new_err(error.to_string()))?;
    if mode.is_some() && matches!(target, Target::File(_)) {
        return Err(PyTypeError::new_err("a CTranslate2 model needs a path or a URL"));
    }
    interrupt::observed(py, "writing", |observer| {
        target.write(model, options.on_progress(observer.callback()), mode, observer)
    })
}

fn with_metadata(mut options: SaveOptions, metadata: &Bound<'_, PyMapping>) -> PyResult<SaveOptions> {
    for (name, given) in metadata.items()?.extract::<Vec<(String, Bound<'_, PyAny>)>>()? {
        options = options.metadata(&name, value::from_python(&name, &given)?);
    }
    Ok(options)
}

/// A number of bytes, or one with a unit.
fn size(given: &Bound<'_, PyAny>) -> PyResult<u64> {
    parse_size::parse_size(given.str()?.to_str()?).map_err(|_| {
        PyValueError::new_err(format!("{given:?} is no size such as 4096, \"500MB\" or \"2GiB\""))
    })
}

struct PythonFile<'f>(&'f Py<PyAny>);

impl Write for PythonFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        in_python(|py| {
            // A raw file may take only a part, and many a wrapper takes all and gives no count.
            let count: Option<usize> =
                self.0.bind(py).call_method1("write", (PyBytes::new(py, bytes),))?.extract()?;
            Ok(count.map_or(bytes.len(), |count| count.min(bytes.len())))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        in_python(|py| self.0.bind(py).getattr_opt("flush")?.map_or(Ok(()), |flush| flush.call0().map(drop)))
    }
}
