//! A Python function that a step asks about names.

use pyo3::prelude::*;
use pyo3::types::PyDict;

/// A step takes no errors, so the first is kept, and ends the calls.
pub(crate) struct Answers<'py> {
    function: Bound<'py, PyAny>,
    given: PyResult<Bound<'py, PyDict>>,
}

impl<'py> Answers<'py> {
    pub(crate) fn of(function: &Bound<'py, PyAny>) -> Self {
        Self { function: function.clone(), given: Ok(PyDict::new(function.py())) }
    }

    pub(crate) fn keeps(&mut self, name: &str) -> bool {
        self.ask(name, |answer| answer.is_truthy()).unwrap_or(true)
    }

    pub(crate) fn new_name(&mut self, name: &str) -> String {
        self.ask(name, |answer| answer.extract()).unwrap_or_else(|| name.to_owned())
    }

    fn ask<T: Clone + IntoPyObject<'py>>(
        &mut self,
        name: &str,
        read: impl FnOnce(Bound<'py, PyAny>) -> PyResult<T>,
    ) -> Option<T> {
        let given = self.given.as_ref().ok()?;
        let answer = self.function.call1((name,)).and_then(read);
        let answer = answer.and_then(|answer| given.set_item(name, answer.clone()).map(|()| answer));
        answer.map_err(|error| self.given = Err(error)).ok()
    }

    /// A function with the same answers that can be pickled, as a lambda cannot.
    pub(crate) fn finish(self) -> PyResult<Bound<'py, PyAny>> {
        self.given?.getattr("__getitem__")
    }
}
