//! `scan`: the Python names that loading a file would import.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tensor_loader::OpenOptions;

use crate::failure::hint_for;
use crate::input;
use crate::output::table::{self, Cell};
use crate::output::text::{counted, escaped};
use crate::output::{self, json, style};

#[derive(Args)]
#[command(after_help = "A clean scan does not prove that a file is safe to load in Python.")]
pub(crate) struct Scan {
    /// A weight file or a folder, by path or URL
    path: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'s> {
    clean: bool,
    pickles: usize,
    imports: Vec<Import<'s>>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Import<'s> {
    name: &'s str,
    harmless: bool,
    place: &'s str,
}

impl Scan {
    /// Whether the file is clean.
    pub(crate) fn run(&self, options: &OpenOptions) -> Result<bool> {
        let scan = input::scan(&self.path, options)?;
        let imports = scan.imports().iter();
        let report = Report {
            clean: scan.is_clean(),
            pickles: scan.pickles(),
            imports: imports
                .map(|import| Import {
                    name: import.name(),
                    harmless: import.is_harmless(),
                    place: import.place(),
                })
                .collect(),
            problems: scan.problems().iter().map(ToString::to_string).collect(),
        };
        if self.json {
            json::print(&report)?;
        } else {
            output::text(|out| report.write(out, &input::label(&self.path)))?;
        }
        if let Some(hint) = scan.problems().iter().find_map(hint_for) {
            output::message(style::ACCENT, "hint", hint);
        }
        Ok(report.clean)
    }
}

impl Report<'_> {
    /// Findings come last, where they stay on the screen.
    fn write(&self, out: &mut dyn Write, path: &str) -> io::Result<()> {
        let (harmless, flagged): (Vec<_>, Vec<_>) = self.imports.iter().partition(|import| import.harmless);
        let rows = harmless.iter().chain(&flagged).map(|import| {
            let (verdict, colour) =
                if import.harmless { ("harmless", style::GOOD) } else { ("FLAGGED", style::BAD) };
            [
                Cell::new(verdict).styled(colour),
                Cell::new(import.name),
                Cell::new(within(path, import.place)).styled(style::FAINT),
            ]
        });
        table::write(out, "", rows)?;
        for problem in &self.problems {
            writeln!(out, "{0}UNREAD{0:#}    {1}", style::BAD, escaped(within(path, problem)))?;
        }
        if !self.imports.is_empty() || !self.problems.is_empty() {
            writeln!(out)?;
        }

        let (verdict, colour) = if self.clean { ("clean", style::GOOD) } else { ("not clean", style::BAD) };
        let (imports, pickles) = (counted(self.imports.len(), "import"), counted(self.pickles, "pickle"));
        write!(out, "{colour}{verdict}{colour:#}: {imports} in {pickles}")?;
        if !flagged.is_empty() {
            write!(out, ", {} not known to be harmless", flagged.len())?;
        }
        if !self.problems.is_empty() {
            write!(out, ", {} not read to the end", counted(self.problems.len(), "part"))?;
        }
        writeln!(out)
    }
}

/// `place` without the path that was scanned, which every row would repeat.
fn within<'p>(path: &str, place: &'p str) -> &'p str {
    place.strip_prefix(path).map_or(place, |rest| rest.trim_start_matches([':', ' ', '/', '\\']))
}
