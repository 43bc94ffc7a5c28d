//! `show`: one tensor, metadata value or side file.

mod notation;
mod preview;
mod slice;
mod tensor;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tensor_loader::{OpenOptions, Tensor, Value, Weights};

use self::slice::Slice;
use crate::input;
use crate::output::text::escaped;
use crate::output::{self, json};

#[derive(Args)]
pub(crate) struct Show {
    /// A weight file or a folder, by path or URL
    path: PathBuf,
    /// The name of a tensor, a metadata value or a side file, as `inspect` lists it
    name: String,
    /// Print one JSON object, with all values in row-major order
    #[arg(long)]
    json: bool,
    /// Give the real values of a quantized tensor, not its integers
    #[arg(long)]
    dequantize: bool,
    /// Take a part of the tensor, as in Python: 0:4,-1,::2. NAME[0:4,-1] does the same
    #[arg(long, value_name = "INDICES", allow_hyphen_values = true)]
    slice: Option<Slice>,
}

#[derive(Serialize)]
struct Named<'n, T> {
    name: &'n str,
    value: T,
}

impl Show {
    pub(crate) fn run(&self, options: &OpenOptions) -> Result<()> {
        let weights = input::open(&self.path, options)?;
        output::notes(weights.notices());
        if weights.get(&self.name).is_none() && self.slice.is_none() {
            if let Some(value) = weights.metadata().get(&self.name) {
                return self.print_value(value);
            }
            if let Some(file) = weights.files().get(&self.name) {
                return self.print_file(&file.read()?);
            }
        }
        let (real, in_name) = match (self.find(&weights, &self.name), self.sliced_name()) {
            (Err(_), Some((name, slice))) => (self.find(&weights, name)?, Some(slice)),
            (found, _) => (found?, None),
        };
        // Stored bytes can be looked at anywhere, also within a block.
        let cut = |tensor: Tensor, slice: &Slice| {
            tensor.index(&slice.0).or_else(|_| tensor.codes().index(&slice.0))
        };
        let shown = in_name.iter().chain(&self.slice).try_fold(real, cut)?;
        tensor_loader::check_expansion([&shown])?;
        if self.json { tensor::print_json(&shown) } else { tensor::print_text(&shown) }
    }

    /// With `--dequantize`, a layer that is stored as several tensors goes by its own name or that of its codes.
    fn find(&self, weights: &Weights, name: &str) -> Result<Tensor> {
        match find(weights, name) {
            Ok(stored) if self.dequantize => Ok(stored.dequantized()?),
            Err(missing) if self.dequantize => Ok(weights.dequantized()?.get(name).ok_or(missing)?),
            stored => Ok(stored?),
        }
    }

    /// The two parts of a name such as `weight[0:4]`.
    fn sliced_name(&self) -> Option<(&str, Slice)> {
        let (name, slice) = self.name.split_at(self.name.rfind('[')?);
        Some((name, slice.parse().ok()?))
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

/// Also finds parts, such as `weight.scale` of a quantized tensor, or `adjacency.indices` of a sparse one.
fn find(weights: &Weights, name: &str) -> tensor_loader::Result<Tensor> {
    let part = || weights.get(name.rsplit_once('.')?.0)?.parts().into_iter().find(|part| part.name() == name);
    weights.tensor(name).or_else(|miss| part().ok_or(miss))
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
