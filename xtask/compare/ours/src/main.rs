//! tensor-loader as a contestant of `cargo xtask compare`: the public API with its default settings.

mod memory;
mod share;
mod stream;
mod workloads;

use std::process::ExitCode;

use harness::Trial;

const USAGE: &str = "usage: ours [--one-thread] time|check|once WORKLOAD PATH
       ours memory list|load|zero-copy|small-tensor PATH
       ours share-sizes PATH";

fn main() -> ExitCode {
    harness::main(|arguments| match *arguments {
        ["memory", probe, path] => memory::run(probe, path.as_ref()),
        ["share-sizes", path] => share::print_sizes(path.as_ref()),
        ["--one-thread", mode, workload, path] => workloads::run(&Trial::new(mode, workload, path)?, Some(1)),
        [mode, workload, path] => workloads::run(&Trial::new(mode, workload, path)?, None),
        _ => Err(USAGE.into()),
    })
}
