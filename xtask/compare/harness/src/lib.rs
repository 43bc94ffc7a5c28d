//! What the Rust contestants share. `xtask/python/compare/harness.py` is its twin for those in Python.

mod digest;
mod trial;

use std::process::ExitCode;

pub use digest::{Digest, Leaf};
pub use trial::{Trial, Workload};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Calls `run` with the command line's arguments.
pub fn main(run: impl FnOnce(&[&str]) -> Result) -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Err(error) = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{error}");
    ExitCode::FAILURE
}

/// The number after `field:` in the file `/proc/self/FILE`.
pub fn process_figure(file: &str, field: &str) -> Result<u64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}"))?;
    let figure =
        text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next());
    Ok(figure.ok_or_else(|| format!("/proc/self/{file} has no {field}"))?.parse()?)
}
