//! `diff`: how the tensors of two files differ.

mod json;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tensor_loader::{DiffOptions, OpenOptions, Pairing, Skipped};

use crate::input;
use crate::output::{self, style};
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
        let (whole_a, whole_b) = (input::open(&self.a, options)?, input::open(&self.b, options)?);
        let all_of_a = self.selection.unfiltered(&whole_a, self.subtree_a.as_deref(), self.dequantize)?;
        let all_of_b = self.selection.unfiltered(&whole_b, self.subtree_b.as_deref(), self.dequantize)?;
        let (all_of_a, all_of_b) = (all_of_a.named_like(&all_of_b)?, all_of_b.named_like(&all_of_a)?);
        let filter = self.selection.filter();
        let (a, b) = (filter.tensors(&all_of_a)?, filter.tensors(&all_of_b)?);
        let is_mistyped = a.is_empty() && b.is_empty() && !all_of_a.is_empty() && !all_of_b.is_empty();
        ensure!(!is_mistyped, self.selection.no_match());
        let diff = DiffOptions::new()
            .atol(self.atol)
            .rtol(self.rtol)
            .ignore_dtype(self.ignore_dtype || self.dequantize)
            .reading(output::with_progress("comparing"))
            .diff(&a, &b)?;
        if self.json {
            output::json::print(&json::Report(&diff))?;
        } else {
            output::text(|out| text::write(out, &diff))?;
        }
        // A suggestion starts from the whole files, so that its flags replace those that were given.
        if Pairing::count(&a, &b) < a.len().max(b.len())
            && let Some(pairing) = Pairing::suggest(&whole_a, &whole_b)
            && pairing.pairs > Pairing::count(&all_of_a, &all_of_b)
        {
            output::message(style::ACCENT, "hint", text::flags_for(&pairing));
        }
        Ok(diff.is_equal())
    }
}

/// What could not be read, each with its side.
fn skipped(diff: &tensor_loader::Diff) -> impl Iterator<Item = (&'static str, &Skipped)> + Clone {
    let in_a = diff.skipped_in_a.iter().map(|entry| ("a", entry));
    in_a.chain(diff.skipped_in_b.iter().map(|entry| ("b", entry)))
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("expected a number, 0 or more")
}
