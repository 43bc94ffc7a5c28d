//! How weights or a tensor came about, which is what they pickle as. `_history.py` replays it.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::package;

/// A tuple of what went before, the name of a method of that, and its arguments. Python frees a long chain of
/// tuples without recursion. The default is that of something that cannot be made again.
#[derive(Clone, Default)]
pub(crate) struct History(Option<Arc<Py<PyTuple>>>);

impl History {
    /// A call of one of the functions that `_history.py` begins with.
    pub(crate) fn begin<'py>(
        py: Python<'py>,
        function: &str,
        arguments: impl IntoPyObject<'py>,
    ) -> PyResult<Self> {
        Self::of(&py.None().into_bound(py), function, arguments)
    }

    pub(crate) fn of<'py>(
        subject: &Bound<'py, PyAny>,
        method: &str,
        arguments: impl IntoPyObject<'py>,
    ) -> PyResult<Self> {
        Ok(Self(Some(Arc::new((subject, method, arguments).into_pyobject(subject.py())?.unbind()))))
    }

    /// `arguments` must not change afterwards.
    pub(crate) fn then<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        arguments: impl IntoPyObject<'py>,
    ) -> PyResult<Self> {
        self.tuple(py).map_or(Ok(Self(None)), |before| Self::of(before.as_any(), method, arguments))
    }

    pub(crate) fn tuple<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyTuple>> {
        self.0.as_ref().map(|tuple| tuple.bind(py).clone())
    }

    /// The answer to `__reduce__`.
    pub(crate) fn reduce<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let history =
            self.tuple(py).ok_or_else(|| PyTypeError::new_err("this has no path to be pickled as"))?;
        (package::item(py, "_history", "replay")?, (history,)).into_pyobject(py)
    }
}
