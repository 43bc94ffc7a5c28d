//! Files of settings that Python's `configparser` reads or writes.

use std::path::PathBuf;

use ini::{Ini, ParseOption};

use crate::net::Fault;
use crate::variables::read_if_present;

/// Empty if there is no such file. An indented line is a setting like any other.
pub(crate) fn read(file: Option<PathBuf>) -> Result<Ini, Fault> {
    let text = read_if_present(file.clone())?;
    // rust-ini would take an indented comment for the start of a key.
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let literally = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    Ini::load_from_str_opt(&text, literally).map_err(|error| {
        let file = file.unwrap_or_default();
        Fault::invalid(format_args!("{}: line {} is no setting", file.display(), error.line))
    })
}
