//! Work that releases the GIL, that shows its progress, and that Ctrl-C ends.
//!
//! Python handles a signal only on its main thread, and only while that holds the GIL. So the work runs on a
//! thread of its own, while the caller's wakes now and then to look for signals.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tensor_loader::{ReadOptions, Result};

use crate::error::exception;
use crate::progress::{Bar, Observer};

const PATIENCE: Duration = Duration::from_millis(50);

/// For work that cannot be stopped, such as opening. An interrupt returns at once, and leaves it to end alone.
pub(crate) fn abandonable<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    py.detach(|| {
        let (job, watch) = watched("", |_, _| work());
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

/// As [`stoppable`], for other work than a read. `activity` is what its bar says.
pub(crate) fn observed<T: Send>(
    py: Python<'_>,
    activity: &'static str,
    work: impl FnOnce(&Observer) -> Result<T> + Send,
) -> PyResult<T> {
    scoped(py, activity, |observer, _| work(observer), |_, ()| Ok(()))
}

/// As [`stoppable`], for work with requests that the caller's thread must serve. An error in that interrupts it.
pub(crate) fn serving<T: Send, Request: Send>(
    py: Python<'_>,
    work: impl FnOnce(ReadOptions, &Sender<Request>) -> Result<T> + Send,
    serve: impl FnMut(Python<'_>, Request) -> PyResult<()> + Send,
) -> PyResult<T> {
    scoped(py, "reading", |observer, requests| work(observer.reading(), requests), serve)
}

fn scoped<T: Send, Request: Send>(
    py: Python<'_>,
    activity: &'static str,
    work: impl FnOnce(&Observer, &Sender<Request>) -> Result<T> + Send,
    serve: impl FnMut(Python<'_>, Request) -> PyResult<()> + Send,
) -> PyResult<T> {
    py.detach(|| {
        thread::scope(|scope| {
            let (job, watch) = watched(activity, work);
            let worker = thread::Builder::new().spawn_scoped(scope, job)?;
            watch.wait(serve)?;
            worker.join().unwrap_or_else(|panic| resume_unwind(panic)).map_err(exception)
        })
    })
}

struct Watch<Request> {
    /// The channel closes when the work ends, also by a panic.
    requests: Receiver<Request>,
    observer: Observer,
    bar: Bar,
}

fn watched<T, Request>(
    activity: &'static str,
    work: impl FnOnce(&Observer, &Sender<Request>) -> T,
) -> (impl FnOnce() -> T, Watch<Request>) {
    let ((sender, requests), observer) = (mpsc::channel(), Observer::default());
    let watch = Watch { requests, observer: observer.clone(), bar: Bar::new(activity) };
    (move || work(&observer, &sender), watch)
}

impl<Request> Watch<Request> {
    fn wait(mut self, serve: impl FnMut(Python<'_>, Request) -> PyResult<()>) -> PyResult<()> {
        let outcome = self.serve_all(serve).inspect_err(|_| self.observer.interrupt());
        outcome.and(self.bar.close())
    }

    fn serve_all(&mut self, mut serve: impl FnMut(Python<'_>, Request) -> PyResult<()>) -> PyResult<()> {
        let mut looked = Instant::now();
        loop {
            match self.requests.recv_timeout(PATIENCE) {
                Ok(request) => Python::attach(|py| serve(py, request))?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            if looked.elapsed() >= PATIENCE {
                Python::attach(|py| py.check_signals().and_then(|()| self.bar.update(py, &self.observer)))?;
                looked = Instant::now();
            }
        }
    }
}
