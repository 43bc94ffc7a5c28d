//! Work that releases the GIL and that Ctrl-C ends.
//!
//! Python handles a signal only on its main thread, and only while that holds the GIL. So the work runs on a
//! thread of its own, while the caller's wakes now and then to look for signals.

use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use tensor_loader::{ReadOptions, Result};

use crate::error::exception;

const PATIENCE: Duration = Duration::from_millis(50);

/// For work that cannot be stopped, such as opening. An interrupt returns at once, and leaves it to end alone.
pub(crate) fn abandonable<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    py.detach(|| {
        let (job, watch) = watched(|_, _| work());
        let worker = thread::Builder::new().spawn(job)?;
        watch.wait(|_, ()| Ok(()))?;
        worker.join().unwrap_or_else(|panic| resume_unwind(panic)).map_err(exception)
    })
}

/// For a read with the options that it is given. An interrupt returns once nothing is written any more.
pub(crate) fn stoppable<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(ReadOptions) -> Result<T> + Send,
) -> PyResult<T> {
    serving(py, |options, _| work(options), |_, ()| Ok(()))
}

/// As [`stoppable`], for work with requests that the caller's thread must serve. An error in that interrupts it.
pub(crate) fn serving<T: Send, Request: Send>(
    py: Python<'_>,
    work: impl FnOnce(ReadOptions, &Sender<Request>) -> Result<T> + Send,
    serve: impl FnMut(Python<'_>, Request) -> PyResult<()> + Send,
) -> PyResult<T> {
    py.detach(|| {
        thread::scope(|scope| {
            let (job, watch) = watched(work);
            let worker = thread::Builder::new().spawn_scoped(scope, job)?;
            watch.wait(serve)?;
            worker.join().unwrap_or_else(|panic| resume_unwind(panic)).map_err(exception)
        })
    })
}

struct Watch<Request> {
    /// The channel closes when the work ends, also by a panic.
    requests: Receiver<Request>,
    interrupted: Arc<AtomicBool>,
}

fn watched<T, Request>(
    work: impl FnOnce(ReadOptions, &Sender<Request>) -> T,
) -> (impl FnOnce() -> T, Watch<Request>) {
    let (sender, requests) = mpsc::channel();
    let interrupted = Arc::new(AtomicBool::new(false));
    let watch = Watch { requests, interrupted: interrupted.clone() };
    let options = ReadOptions::new().on_progress(move |_| {
        if interrupted.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    (move || work(options, &sender), watch)
}

impl<Request> Watch<Request> {
    fn wait(self, mut serve: impl FnMut(Python<'_>, Request) -> PyResult<()>) -> PyResult<()> {
        loop {
            let outcome = match self.requests.recv_timeout(PATIENCE) {
                Ok(request) => Python::attach(|py| serve(py, request)),
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals()),
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            outcome.inspect_err(|_| self.interrupted.store(true, Ordering::Relaxed))?;
        }
    }
}
