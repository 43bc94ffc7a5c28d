//! Writes a model in another quantization mode.
//!
//! ```text
//! cargo run --release -p ct2-format --example requantize -- float/model.bin int8/model.bin int8
//! ```

use std::error::Error;
use std::fs::{self, File};

use ct2_format::{Mode, Model};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [source, target, mode] = &arguments[..] else {
        return Err("usage: requantize SOURCE TARGET MODE".into());
    };
    let mode: Mode = mode.to_string_lossy().parse()?;
    let bytes = fs::read(source)?;
    let model = Model::parse(&bytes)?;

    // Only a new file, so that a failure can neither harm an existing model nor leave half of one.
    let written = model.requantize(mode, File::create_new(target)?);
    if written.is_err() {
        fs::remove_file(target)?;
    }
    Ok(written?)
}
