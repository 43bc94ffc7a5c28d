//! Says what a conversion will do, or has done.

use std::path::Path;

use anyhow::Result;
use tensor_loader::{PlannedFile, QuantizationReport, SavePlan};

use crate::output::table::{self, Cell};
use crate::output::text::{counted, escaped, shortened, size};
use crate::output::{self, style};

/// Each file with its tensors, and the old files that would go.
pub(super) fn plan(plan: &SavePlan) -> Result<()> {
    output::text(|out| {
        for file in plan.files() {
            let verb = if plan.replaced().iter().any(|old| old == file.path()) { "replace" } else { "write" };
            writeln!(
                out,
                "{0}{verb}{0:#} {1} ({2})",
                style::HEADING,
                escaped(&place(file)),
                size(file.data_len())
            )?;
            let rows = file.tensors().iter().map(|tensor| {
                [
                    Cell::name(tensor.name()),
                    Cell::new(tensor.dtype().name()),
                    Cell::new(format!("{:?}", tensor.shape())),
                    Cell::number(size(tensor.byte_len() as u64)),
                ]
            });
            table::write(out, "  ", rows)?;
        }
        for old in plan.replaced().iter().filter(|&old| plan.files().iter().all(|file| file.path() != old)) {
            writeln!(out, "{0}remove{0:#} {1}", style::HEADING, escaped(&old.to_string_lossy()))?;
        }
        Ok(())
    })
}

pub(super) fn outcome(contents: &str, plan: &SavePlan, is_dry_run: bool) {
    let place = match plan.files() {
        [file] => place(file),
        files => {
            let folder =
                files.last().and_then(|file| file.path().parent()).filter(|&folder| folder != Path::new(""));
            format!("{} in {}", counted(files.len(), "file"), folder.unwrap_or(Path::new(".")).display())
        }
    };
    let len = |file: &PlannedFile| match file.path().metadata() {
        Ok(found) if !is_dry_run => found.len(),
        _ => file.data_len(),
    };
    let bytes = size(plan.files().iter().map(len).fold(0, u64::saturating_add));
    let (label, verb) = if is_dry_run { ("dry run", "would write") } else { ("done", "wrote") };
    output::message(style::GOOD, label, format_args!("{verb} {contents} to {place} ({bytes})"));
}

/// What quantizing cost. A dry run knows only the size.
pub(super) fn cost(report: &QuantizationReport) {
    const WORST: usize = 3;
    let percent = |error: f64| format!("{:.2}%", 100.0 * error);
    let error = report.relative_error().map(|error| format!(", with a relative error of {}", percent(error)));
    let bits = format!("{:.2} bits per weight{}", report.bits_per_weight(), error.unwrap_or_default());
    output::message(style::GOOD, "quantized", bits);
    for layer in report.layers().iter().take(WORST) {
        if let Some(error) = layer.relative_error() {
            let line = format!("{} in {} ({})", percent(error), shortened(layer.name()), layer.scheme());
            output::message(style::ACCENT, "worst", line);
        }
    }
}

fn place(file: &PlannedFile) -> String {
    if file.path() == Path::new("") { "stdout".into() } else { file.path().display().to_string() }
}
