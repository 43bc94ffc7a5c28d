//! Lists the keys and tensors of a file.
//!
//! ```text
//! cargo run -p gguf-format --example list_gguf -- model.gguf
//! ```

use std::error::Error;
use std::io::Write;

use gguf_format::{Header, TensorType, Value};

fn main() -> Result<(), Box<dyn Error>> {
    let file = std::fs::read(std::env::args_os().nth(1).ok_or("usage: list_gguf MODEL")?)?;
    let header = Header::parse(&file)?;

    // Text comes from the file, so it is printed escaped.
    let mut out = std::io::stdout().lock();
    for (key, value) in header.metadata() {
        match value {
            Value::Array(array) => writeln!(out, "{key:?}: {} of {}", array.len(), array.item_type())?,
            _ => writeln!(out, "{key:?}: {value:?}")?,
        }
    }
    for tensor in header.tensors() {
        let type_name = tensor.tensor_type().map_or("unknown", TensorType::name);
        writeln!(out, "{:?} {type_name} {:?}", tensor.name(), tensor.shape())?;
    }
    Ok(())
}
