//! The `tensor-loader` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(tensor_loader_cli::run(std::env::args_os()))
}
