//! The `tensor-loader` command, for the wheel's script.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Gives the exit status. The process must end with it, since the command may have taken over the signals.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tensor_loader_cli::run(arguments))
}
