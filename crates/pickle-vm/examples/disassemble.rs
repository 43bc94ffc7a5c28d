//! Prints the opcodes and the value of every pickle in a file.

use std::error::Error;
use std::io::{Write, stdout};

use pickle_vm::{Pickle, instructions};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: disassemble FILE")?;
    let bytes = std::fs::read(path)?;
    let (mut rest, mut out) = (bytes.as_slice(), stdout().lock());
    while !rest.is_empty() {
        for instruction in instructions(rest) {
            writeln!(out, "{}", instruction?)?;
        }
        let pickle = Pickle::parse(rest)?;
        writeln!(out, "{}", pickle.root())?;
        rest = &rest[pickle.end()..];
    }
    Ok(())
}
