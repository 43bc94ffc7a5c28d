//! `show`: one tensor, metadata value or side file.

mod notation;
mod preview;
mod statistics;
mod tensor;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tensor_loader::{OpenOptions, Tensor, Value, Weights};

use crate::output::text::escaped;
use crate::output::{self, json};

#[derive(Args)]
pub(crate) struct Show {
    /// A weight file or a folder
    path: PathBuf,
    /// The name of a tensor, a metadata value or a side file, as `inspect` lists it
    name: String,
    /// Print one JSON object, with all values in row-major order
    #[arg(long)]
    json: bool,
    /// Give the real values of a quantized tensor, not its integers
    #[arg(long)]
    dequantize: bool,
}

#[derive(Serialize)]
struct Named<'n, T> {
    name: &'n str,
    value: T,
}

impl Show {
    pub(crate) fn run(&self, options: &OpenOptions) -> Result<()> {
        let weights = options.open(&self.path)?;
        if weights.get(&self.name).is_none() {
            if let Some(value) = weights.metadata().get(&self.name) {
                return self.print_value(value);
            }
            if let Some(file) = weights.files().get(&self.name) {
                return self.print_file(&file.read()?);
            }
        }
        let stored = weights.tensor(&self.name).or_else(|miss| self.find_part(&weights).ok_or(miss))?;
        let shown = if self.dequantize { stored.dequantized()? } else { stored };
        tensor_loader::check_expansion([&shown])?;
        if self.json { tensor::print_json(&shown) } else { tensor::print_text(&shown) }
    }

    /// Such as `weight.scale` of a quantized tensor, or `adjacency.indices` of a sparse one.
    fn find_part(&self, weights: &Weights) -> Option<Tensor> {
        let (owner, _) = self.name.rsplit_once('.')?;
        weights.get(owner)?.parts().into_iter().find(|part| part.name() == self.name)
    }

    fn print_value(&self, value: &Value) -> Result<()> {
        match value {
            _ if self.json => self.print_json(json::Metadata(value)),
            Value::Str(text) => print_lines(text),
            _ => print_lines(&value.to_string()),
        }
    }

    fn print_file(&self, bytes: &[u8]) -> Result<()> {
        match str::from_utf8(bytes) {
            Ok(text) if self.json => self.print_json(text),
            Err(_) if self.json => self.print_json(json::Bytes(bytes)),
            _ if !io::stdout().is_terminal() => output::data(|out| Ok(out.write_all(bytes)?)),
            Ok(text) => print_lines(text),
            Err(_) => output::text(|out| writeln!(out, "{}", bytes.escape_ascii())),
        }
    }

    fn print_json(&self, value: impl Serialize) -> Result<()> {
        json::print(&Named { name: &self.name, value })
    }
}

/// Keeps line breaks and tabs, which a configuration needs to be readable.
fn print_lines(text: &str) -> Result<()> {
    output::text(|out| {
        text.lines().try_for_each(|line| {
            for (index, field) in line.split('\t').enumerate() {
                write!(out, "{}{}", if index == 0 { "" } else { "\t" }, escaped(field))?;
            }
            writeln!(out)
        })
    })
}
