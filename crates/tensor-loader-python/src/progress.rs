//! How far work has come: told by its threads, and shown by the caller's through `_progress.py`.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use pyo3::prelude::*;
use tensor_loader::{Progress, ReadOptions};

use crate::package;

#[derive(Clone, Default)]
pub(crate) struct Observer(Arc<State>);

#[derive(Default)]
struct State {
    is_interrupted: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

impl Observer {
    pub(crate) fn callback(&self) -> impl Fn(Progress) -> ControlFlow<()> + Send + Sync + use<> {
        let this = self.clone();
        move |progress| {
            this.0.done.store(progress.done(), Relaxed);
            this.0.total.store(progress.total(), Relaxed);
            if this.is_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }

    pub(crate) fn reading(&self) -> ReadOptions {
        ReadOptions::new().on_progress(self.callback())
    }

    pub(crate) fn interrupt(&self) {
        self.0.is_interrupted.store(true, Relaxed);
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.0.is_interrupted.load(Relaxed)
    }
}

/// Work that ends before the first update never calls Python.
pub(crate) struct Bar {
    activity: &'static str,
    shown: Option<Py<PyAny>>,
}

impl Bar {
    pub(crate) fn new(activity: &'static str) -> Self {
        Self { activity, shown: None }
    }

    pub(crate) fn update(&mut self, py: Python<'_>, observer: &Observer) -> PyResult<()> {
        let (done, total) = (observer.0.done.load(Relaxed), observer.0.total.load(Relaxed));
        if total > 0 && self.shown.is_none() {
            self.shown = Some(package::item(py, "_progress", "Bar")?.call1((self.activity,))?.unbind());
        }
        self.shown.as_ref().map_or(Ok(()), |bar| bar.call_method1(py, "update", (done, total)).map(drop))
    }

    pub(crate) fn close(self) -> PyResult<()> {
        self.shown.map_or(Ok(()), |bar| Python::attach(move |py| bar.call_method0(py, "close").map(drop)))
    }
}
