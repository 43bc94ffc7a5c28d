//! The `tensor-loader` command.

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

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Reads PyTorch, safetensors, GGUF, CTranslate2 and NumPy weights, without Python and without running their code
#[derive(Parser)]
#[command(name = "tensor-loader", bin_name = "tensor-loader", version, max_term_width = 110)]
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

fn main() -> ExitCode {
    let Arguments { command, reading } = Arguments::parse();
    let options = reading.options();
    let status = |is_fine| if is_fine { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    let outcome = match command {
        Command::Inspect(inspect) => inspect.run(&options).map(|()| ExitCode::SUCCESS),
        Command::Show(show) => show.run(&options).map(|()| ExitCode::SUCCESS),
        Command::Convert(convert) => convert.run(options).map(|()| ExitCode::SUCCESS),
        Command::Diff(diff) => diff.run(&options).map(status),
        Command::Scan(scan) => scan.run(&options).map(status),
        Command::Completions(completions) => completions.run().map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| failure::report(&error))
}
