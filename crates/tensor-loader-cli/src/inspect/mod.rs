//! `inspect`: all that a file holds, by name.

mod json;
mod listing;
mod text;
mod tree;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tensor_loader::OpenOptions;

use self::listing::Listing;
use crate::input;
use crate::output::{self, style};
use crate::selection::Selection;

/// More rows than this scroll out of a terminal.
const SCREENFUL: usize = 60;

#[derive(Args)]
pub(crate) struct Inspect {
    /// A weight file or a folder, by path or URL
    path: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Add the SHA-256 of each tensor's elements, row-major and little-endian
    #[arg(long)]
    sha256: bool,
    /// Add each tensor's count of NaNs and infinities, and the minimum, maximum and mean of its other values
    #[arg(long)]
    stats: bool,
    /// List the real values of quantized layers in place of the tensors that they are stored as
    #[arg(long)]
    dequantize: bool,
    /// Group the tensors by module, with the parameters and bytes of each
    #[arg(long, conflicts_with_all = ["json", "sha256", "stats"])]
    tree: bool,
    /// Show only this many levels of the tree
    #[arg(long, value_name = "LEVELS", requires = "tree")]
    depth: Option<NonZeroUsize>,
    /// Sort the tensors by name, with numbers in their order
    #[arg(long)]
    sort: bool,
    /// List repeated layers once, as in layers.{0-31}.norm; on a terminal a long list does so by itself
    #[arg(long, conflicts_with_all = ["json", "sha256", "stats"])]
    fold: bool,
    /// List all metadata, classes and side files, not only the first of each, and every layer
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Inspect {
    pub(crate) fn run(&self, options: &OpenOptions) -> Result<()> {
        let weights = self.selection.unfiltered(&input::open(&self.path, options)?, None, self.dequantize)?;
        let mut listing = Listing::new(weights, self.selection.filter(), self.sort)?;
        if self.sha256 || self.stats {
            listing.read(self.sha256, self.stats)?;
        }
        if self.json {
            output::json::print(&listing)?;
        } else {
            self.print_text(&listing)?;
        }
        if listing.is_filtered_away() {
            output::message(
                style::ACCENT,
                "hint",
                format_args!("nothing matches: {}", self.selection.advice()),
            );
        }
        Ok(())
    }

    fn print_text(&self, listing: &Listing) -> Result<()> {
        let count = listing.tensors().len();
        let is_too_long =
            count > SCREENFUL && !(self.all || self.sha256 || self.stats) && io::stdout().is_terminal();
        let folds = (self.fold || is_too_long).then(|| listing.inventory.folded());
        output::text(|out| {
            match &folds {
                _ if self.tree => {
                    tree::write(
                        out,
                        listing,
                        folds.as_deref(),
                        self.depth.map_or(usize::MAX, NonZeroUsize::get),
                    )?;
                }
                Some(folds) => text::write_folds(out, listing, folds)?,
                None => text::write_tensors(out, listing)?,
            }
            text::write_rest(out, listing, self.all)
        })?;
        if !self.fold && folds.is_some_and(|folds| folds.len() < count) {
            output::message(style::ACCENT, "hint", "repeated layers are folded; --all lists each");
        }
        Ok(())
    }
}
