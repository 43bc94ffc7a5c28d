//! How an error reaches the user: its message, the flag that resolves it, and the exit status.

use std::fmt;

use tensor_loader::{ErrorKind, Remedy};

use crate::output::{self, style};

/// An error that the command itself raises, with what the user can do about it.
#[derive(Debug)]
pub(crate) struct Failure {
    message: String,
    hints: Vec<String>,
    status: u8,
}

impl Failure {
    pub(crate) fn refusal(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), hints: Vec::new(), status: 1 }
    }

    /// For wrong usage that clap cannot see.
    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self { status: 2, ..Self::refusal(message) }
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Also for `--help` and `--version`, which clap gives as errors.
pub(crate) fn report_usage(error: &clap::Error) -> u8 {
    // A reader that has seen enough is no failure.
    let _ = error.print();
    if error.use_stderr() { 2 } else { 0 }
}

pub(crate) fn report(error: &anyhow::Error) -> u8 {
    output::message(style::BAD, "error", format_args!("{error:#}"));
    let failure = error.downcast_ref::<Failure>();
    let hint = error.downcast_ref().and_then(hint_for);
    let remedies = error.downcast_ref().map_or(&[][..], tensor_loader::Error::remedies);
    let flags: Vec<_> = remedies.iter().filter_map(flag_for).chain(hint).collect();
    for hint in failure.iter().flat_map(|failure| &failure.hints).chain(&flags) {
        output::message(style::ACCENT, "hint", hint);
    }
    failure.map_or(1, |failure| failure.status)
}

/// The flag that resolves an error of the library.
pub(crate) fn hint_for(error: &tensor_loader::Error) -> Option<String> {
    match error.kind() {
        ErrorKind::Limit(limit) => {
            let value = error.suggested_limit().map_or("VALUE".into(), |value| value.to_string());
            Some(format!("if you trust the file, raise it with --limit {limit}={value}"))
        }
        ErrorKind::AlreadyExists => Some("--force replaces it".into()),
        _ => None,
    }
}

fn flag_for(remedy: &Remedy) -> Option<String> {
    Some(match remedy {
        Remedy::Dequantize => "--dequantize gives the real values".into(),
        Remedy::Cast(dtype) => format!("--dtype {dtype} casts it"),
        Remedy::Filter => "--filter NAME picks one".into(),
        Remedy::FilterFiles => "--filter '!NAME' leaves a side file out".into(),
        Remedy::Subtree => "choose one with --subtree PREFIX".into(),
        Remedy::StateDict => "--state-dict takes the weights first; --rename then sees their names".into(),
        Remedy::Format(format) => format!("--format {format} holds it"),
        Remedy::KeepIntegers => "--keep-integers writes the bare integers".into(),
        Remedy::SkipUnsupported => "--skip-unsupported leaves out what cannot be written".into(),
        _ => return None,
    })
}
