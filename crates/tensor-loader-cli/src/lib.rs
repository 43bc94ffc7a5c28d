//! The `tensor-loader` command, as a function, so that the Python wheel can hold it too.

mod choices;
mod completions;
mod convert;
mod diff;
mod failure;
mod input;
mod inspect;
mod output;
mod reading;
mod scan;
mod selection;
mod show;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

const NAME: &str = "tensor-loader";

/// Reads PyTorch, safetensors, GGUF, ONNX, Keras, TensorFlow, JAX, CTranslate2 and NumPy weights, without Python and
/// without running their code
#[derive(Parser)]
#[command(name = NAME, bin_name = NAME, version, max_term_width = 110)]
#[command(after_help = "Exit status: 0 success, 1 a refusal or a finding, 2 wrong usage.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    reading: reading::Reading,
}

#[derive(Subcommand)]
enum Command {
    /// List the tensors and the metadata of a file or folder
    Inspect(inspect::Inspect),
    /// Print one tensor, metadata value or side file
    Show(show::Show),
    /// Write the tensors in another format or type, merged, renamed, or as a folder that is ready to serve
    Convert(convert::Convert),
    /// Compare the tensors of two files, in any formats
    Diff(diff::Diff),
    /// List what Python would import to load a file, and flag what is not known to be harmless
    Scan(scan::Scan),
    /// Print a completion script for a shell
    Completions(completions::Completions),
}

/// Runs the command and gives its exit status. The first of the `arguments` is the program's name.
///
/// The process should end after it: a write takes over the signals, and dies of the one that cancels it.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, reading } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => return failure::report_usage(&error),
    };
    let options = reading.options();
    let status = |is_fine: bool| u8::from(!is_fine);
    let outcome = match command {
        Command::Inspect(inspect) => inspect.run(&options).map(|()| 0),
        Command::Show(show) => show.run(&options).map(|()| 0),
        Command::Convert(convert) => convert.run(options).map(|()| 0),
        Command::Diff(diff) => diff.run(&options).map(status),
        Command::Scan(scan) => scan.run(&options).map(status),
        Command::Completions(completions) => completions.run().map(|()| 0),
    };
    outcome.unwrap_or_else(|error| failure::report(&error))
}
