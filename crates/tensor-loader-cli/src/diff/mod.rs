//! `diff`: how the tensors of two files differ.

mod comparison;
mod json;
mod text;
mod values;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tensor_loader::OpenOptions;

use self::comparison::Comparison;
use self::values::Tolerance;
use crate::input;
use crate::output;
use crate::selection::Selection;

#[derive(Args)]
#[command(after_help = "Two values are equal if |a - b| <= atol + rtol * |b|, or if both are NaN.")]
pub(crate) struct Diff {
    /// A weight file or a folder, by path or URL
    a: PathBuf,
    /// The one to compare it with
    b: PathBuf,
    /// The absolute tolerance
    #[arg(long, value_name = "NUMBER", default_value = "0", value_parser = parse_tolerance)]
    atol: f64,
    /// The tolerance relative to the value in B
    #[arg(long, value_name = "NUMBER", default_value = "0", value_parser = parse_tolerance)]
    rtol: f64,
    /// Count tensors of different types as equal if their values are
    #[arg(long)]
    ignore_dtype: bool,
    /// Compare the real values of quantized layers, whatever they are stored as; implies --ignore-dtype
    #[arg(long)]
    dequantize: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    /// As --subtree, for A only
    #[arg(long, value_name = "PREFIX")]
    subtree_a: Option<String>,
    /// As --subtree, for B only
    #[arg(long, value_name = "PREFIX")]
    subtree_b: Option<String>,
}

impl Diff {
    /// Whether the two are equal.
    pub(crate) fn run(&self, options: &OpenOptions) -> Result<bool> {
        let select = |path, prefix: &Option<String>| {
            let selected = self.selection.apply_under(prefix.as_deref(), &input::open(path, options)?)?;
            if self.dequantize { selected.dequantized() } else { Ok(selected) }
        };
        let (a, b) = (select(&self.a, &self.subtree_a)?, select(&self.b, &self.subtree_b)?);
        ensure!(!(a.is_all_filtered_out() && b.is_all_filtered_out()), "no tensor matches --filter");
        let has_entries =
            [&a, &b].iter().any(|side| !side.tensors.is_empty() || side.skipped().next().is_some());
        ensure!(has_entries, "neither side has a tensor, so there is nothing to compare");
        let tolerance = Tolerance { absolute: self.atol, relative: self.rtol };
        let comparison = Comparison::new(&a, &b, tolerance, self.ignore_dtype || self.dequantize)?;
        if self.json {
            output::json::print(&comparison)?;
        } else {
            output::text(|out| text::write(out, &comparison))?;
        }
        Ok(comparison.is_equal())
    }
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("expected a number, 0 or more")
}
