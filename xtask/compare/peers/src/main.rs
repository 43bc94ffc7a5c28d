//! The other Rust readers and the machine's bare limits, as contestants of `cargo xtask compare`.

mod limits;
mod readers;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use harness::{Result, Trial};
use memmap2::Mmap;

const USAGE: &str = "usage: peers PEER|limit:PROBE time|check|once WORKLOAD PATH
       peers PEER convert SOURCE TARGET";

fn main() -> ExitCode {
    harness::main(|arguments| match *arguments {
        [peer, "convert", source, target] => readers::convert(peer, source.as_ref(), target.as_ref()),
        [name, mode, workload, path] => {
            let trial = Trial::new(mode, workload, path)?;
            match name.strip_prefix("limit:") {
                Some(probe) => limits::run(probe, &trial),
                None => readers::run(name, &trial),
            }
        }
        _ => Err(USAGE.into()),
    })
}

fn map(path: &Path) -> Result<Mmap> {
    // SAFETY: nothing changes an input while it is measured.
    Ok(unsafe { Mmap::map(&File::open(path)?)? })
}
