//! Files of settings that Python's `configparser` reads or writes.

use std::path::PathBuf;

use ini::{Ini, ParseOption};

use crate::net::Fault;
use crate::variables::read_if_present;

/// Empty if there is no such file. A setting that is indented under a key without a value, as AWS nests them, is
/// named `key.setting`.
pub(crate) fn read(file: Option<PathBuf>) -> Result<Ini, Fault> {
    let text = read_if_present(file.clone())?;
    let text = unnested(&text);
    let literally = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    Ini::load_from_str_opt(&text, literally).map_err(|error| {
        let file = file.unwrap_or_default();
        Fault::invalid(format_args!("{}: line {} is no setting", file.display(), error.line))
    })
}

/// rust-ini ignores the indentation of a setting, and takes an indented comment for the start of a key.
fn unnested(text: &str) -> String {
    let (mut flat, mut parent) = (String::new(), None::<(usize, &str)>);
    for line in text.lines() {
        let (depth, line) = (line.len() - line.trim_start().len(), line.trim());
        match parent {
            _ if line.is_empty() || line.starts_with(['#', ';']) => {}
            Some((outer, key)) if depth > outer => flat.extend([key, "."]),
            _ => {
                let bare_key = line.split_once('=').filter(|(_, value)| value.is_empty());
                parent = bare_key.map(|(key, _)| (depth, key.trim_end()));
            }
        }
        flat.extend([line, "\n"]);
    }
    flat
}
