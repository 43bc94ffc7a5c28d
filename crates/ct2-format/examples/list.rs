//! Lists the variables and aliases of a model.
//!
//! ```text
//! cargo run -p ct2-format --example list -- model.bin
//! ```

use std::error::Error;
use std::io::Write;

use ct2_format::Model;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: list MODEL")?;
    let bytes = std::fs::read(path)?;
    let model = Model::parse(&bytes)?;

    // Names come from the file, so they are printed escaped.
    let mut out = std::io::stdout().lock();
    writeln!(out, "{:?}, revision {}, binary version {}", model.spec(), model.revision(), model.version())?;
    for variable in model.variables() {
        writeln!(out, "{:?} {} {:?}", variable.name(), variable.dtype(), variable.shape())?;
    }
    for alias in model.aliases() {
        writeln!(out, "{:?} -> {:?}", alias.name(), alias.target())?;
    }
    Ok(())
}
