//! `inspect`: all that a file holds, by name.

mod json;
mod listing;
mod text;
mod tree;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tensor_loader::OpenOptions;

use self::listing::Listing;
use crate::output;
use crate::selection::Selection;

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
    /// List all metadata, classes and side files, not only the first of each
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Inspect {
    pub(crate) fn run(&self, options: &OpenOptions) -> Result<()> {
        let weights = self.selection.open(&self.path, None, self.dequantize, options)?;
        let mut listing = Listing::new(weights, self.selection.filter())?;
        if self.sha256 || self.stats {
            listing.read(self.sha256, self.stats)?;
        }
        if self.json {
            return output::json::print(&listing);
        }
        output::text(|out| {
            if self.tree {
                tree::write(out, &listing, self.depth.map_or(usize::MAX, NonZeroUsize::get))?;
            } else {
                text::write_tensors(out, &listing)?;
            }
            text::write_rest(out, &listing, self.all)
        })
    }
}
