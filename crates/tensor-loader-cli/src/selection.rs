//! The flags that choose a part of a file.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use tensor_loader::{Layout, OpenOptions, Weights};
use wildmatch::WildMatch;

use crate::choices::one_of;
use crate::{input, output};

#[derive(Args)]
#[command(next_help_heading = "Selection, in this order")]
pub(crate) struct Selection {
    /// Take what lies under this prefix, and drop the prefix from its names
    #[arg(long, value_name = "PREFIX")]
    subtree: Option<String>,
    /// Take the model's weights, named as PyTorch's state_dict() names them
    #[arg(long)]
    state_dict: bool,
    /// Name and stack the tensors as the module of transformers holds them, or as save_pretrained writes them
    #[arg(long, value_parser = one_of::<Layout>(Layout::ALL.iter().map(|layout| layout.name())))]
    layout: Option<Layout>,
    /// Take the names that match, with * and ?; a leading ! leaves them out instead (repeatable)
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
}

/// The globs of `--filter`.
#[derive(Default)]
pub(crate) struct Filter {
    included: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
}

impl Selection {
    /// The steps before the layout and the filter. `prefix` stands in for `--subtree`.
    pub(crate) fn choose(&self, prefix: Option<&str>, whole: &Weights) -> Result<Weights> {
        let subtree = whole.subtree(prefix.or(self.subtree.as_deref()).unwrap_or_default())?;
        Ok(if self.state_dict { subtree.state_dict()? } else { subtree })
    }

    /// In the layout that was asked for. Quantized layers cannot be stacked, so this follows dequantizing.
    pub(crate) fn arranged(&self, model: Weights) -> Result<Weights> {
        Ok(self.layout.iter().try_fold(model, |model, &layout| model.in_layout(layout))?)
    }

    /// Opens `path` up to the filter, and prints what was left out on the way.
    pub(crate) fn open(
        &self,
        path: &Path,
        prefix: Option<&str>,
        dequantize: bool,
        options: &OpenOptions,
    ) -> Result<Weights> {
        let chosen = self.choose(prefix, &input::open(path, options)?)?;
        let chosen = self.arranged(if dequantize { chosen.dequantized()? } else { chosen })?;
        output::notes(chosen.notices());
        Ok(chosen)
    }

    pub(crate) fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        for glob in &self.filter {
            match glob.strip_prefix('!') {
                Some(glob) => filter.excluded.push(WildMatch::new(glob)),
                None => filter.included.push(WildMatch::new(glob)),
            }
        }
        filter
    }

    /// The model to write. Side files are of use whatever tensors pass, so only a glob with `!` leaves one out.
    pub(crate) fn filtered(&self, weights: &Weights) -> Result<Weights> {
        if self.filter.is_empty() {
            return Ok(weights.clone());
        }
        let filter = self.filter();
        let kept = filter.tensors(weights)?;
        ensure!(!kept.is_empty() || weights.is_empty(), "no tensor matches --filter");
        Ok(kept.filtered_metadata(|name| filter.takes(name)).filtered_files(|name| !filter.excludes(name)))
    }
}

impl Filter {
    /// The model with only the tensors and skipped entries that pass.
    pub(crate) fn tensors(&self, weights: &Weights) -> Result<Weights> {
        let takes_all = self.included.is_empty() && self.excluded.is_empty();
        Ok(if takes_all { weights.clone() } else { weights.filtered(|name| self.takes(name))? })
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        (self.included.is_empty() || self.included.iter().any(|glob| glob.matches(name)))
            && !self.excludes(name)
    }

    fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|glob| glob.matches(name))
    }
}
