//! Shows the progress of a write, and turns a signal into an orderly stop.

use std::ffi::c_int;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::{OpenOptions, Progress, SaveOptions, Weights};

use super::signals;
use crate::input;
use crate::output::{self, style};

#[derive(Clone, Default)]
pub(super) struct Watch {
    /// The signal that has arrived, or 0.
    signal: Arc<AtomicUsize>,
    bar: Arc<OnceLock<ProgressBar>>,
}

impl Watch {
    pub(super) fn observer(&self) -> impl Fn(Progress) -> ControlFlow<()> + use<> {
        let Self { signal, bar } = self.clone();
        move |progress| {
            let bar = bar.get_or_init(|| output::progress("writing", progress.total()));
            bar.set_length(progress.total());
            bar.set_position(progress.done());
            if signal.load(Relaxed) == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        }
    }

    pub(super) fn open(&self, source: &Path, options: &OpenOptions) -> Result<Weights> {
        input::open_until(source, options, self.is_stopped())
    }

    pub(super) fn aim(&self, target: &Path, options: SaveOptions) -> Result<(SaveOptions, PathBuf)> {
        input::aim_until(target, options, self.is_stopped())
    }

    fn is_stopped(&self) -> impl Fn() -> bool + use<> {
        let signal = self.signal.clone();
        move || signal.load(Relaxed) != 0
    }

    /// Signals are caught only from here on, and only for a write that `leaves_files`. With nothing to clean
    /// up, they end the process at once.
    pub(super) fn write<T>(
        &self,
        leaves_files: bool,
        write: impl FnOnce() -> tensor_loader::Result<T>,
    ) -> Result<T> {
        for signal in signals::fatal().filter(|_| leaves_files) {
            signal_hook::flag::register_usize(signal, self.signal.clone(), signal as usize)?;
        }
        let outcome = write();
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
        let signal = self.signal.load(Relaxed);
        if signal != 0 && outcome.is_err() {
            output::message(style::WARNING, "cancelled", "nothing was written");
            // A shell stops its script only if the command dies of the signal.
            signal_hook::low_level::emulate_default_handler(signal as c_int)?;
        }
        Ok(outcome?)
    }
}
