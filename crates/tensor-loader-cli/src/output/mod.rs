//! The two streams: data goes to stdout, all else to stderr.

pub(crate) mod json;
pub(crate) mod style;
pub(crate) mod table;
pub(crate) mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::sync::OnceLock;

use anstyle::Style;
use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tensor_loader::ReadOptions;

/// Less than this is done before a bar could be read.
const LONG_WORK_BYTES: u64 = 128 << 20;

/// Writes to stdout exactly what `write` gives. An `io::Error` from `write` is taken to be stdout's.
pub(crate) fn data(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    buffered(io::stdout().lock(), write)
}

/// Writes to stdout, with styles only where they are wanted.
pub(crate) fn text(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    buffered(anstream::stdout().lock(), |out| Ok(write(out)?))
}

/// A reader that has seen enough is no failure, and does not change the verdict of `diff` or `scan`.
fn buffered(stdout: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, stdout);
    let Err(error) = write(&mut out).and_then(|()| Ok(out.flush()?)) else { return Ok(()) };
    match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::BrokenPipe) => Ok(()),
        Some(_) => Err(error.context("cannot write to stdout")),
        None => Err(error),
    }
}

/// Writes one line to stderr.
pub(crate) fn message(style: Style, label: &str, message: impl Display) {
    let line = format!("{style}{label}:{style:#} {}\n", text::escaped(&message.to_string()));
    // If stderr fails, there is nowhere left to say so.
    let _ = anstream::stderr().write_all(line.as_bytes());
}

/// A bar that shows only on a terminal and for long work, and that clears itself.
pub(crate) fn progress(activity: &'static str, bytes: u64) -> ProgressBar {
    if bytes < LONG_WORK_BYTES {
        return ProgressBar::hidden();
    }
    // A bar that filled the line would wrap when the terminal echoes `^C`, and then not be cleared.
    let template = "{msg} {bar:30} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is constant");
    ProgressBar::new(bytes).with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}

/// Options whose reads move such a bar, until they are dropped.
pub(crate) fn with_progress(activity: &'static str) -> ReadOptions {
    let bar = OnceLock::new();
    ReadOptions::new().on_progress(move |state| {
        let bar = bar.get_or_init(|| progress(activity, state.total()));
        bar.set_length(state.total());
        bar.set_position(state.done());
        ControlFlow::Continue(())
    })
}

/// Prints what the library has left out or changed.
pub(crate) fn notes(notes: impl IntoIterator<Item = impl std::fmt::Display>) {
    notes.into_iter().for_each(|note| message(style::WARNING, "note", note));
}
