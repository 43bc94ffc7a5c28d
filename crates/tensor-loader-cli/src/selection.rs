//! The flags that choose a part of a file.

use anyhow::{Result, ensure};
use clap::Args;
use tensor_loader::{Layout, Weights};
use wildmatch::WildMatch;

use crate::choices::one_of;
use crate::failure::Failure;
use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Selection, in this order")]
pub(crate) struct Selection {
    /// Take what lies under this prefix, and drop the prefix from its names
    #[arg(long, value_name = "PREFIX")]
    subtree: Option<String>,
    /// Take the model's weights, named as PyTorch's state_dict() names them
    #[arg(long)]
    state_dict: bool,
    /// Name and stack the tensors as the module of transformers holds them, as save_pretrained writes them, or as llama.cpp runs them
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
    pub(crate) fn is_empty(&self) -> bool {
        self.subtree.is_none() && !self.state_dict && self.layout.is_none() && self.filter.is_empty()
    }

    /// The steps before the layout and the filter. `prefix` stands in for `--subtree`.
    pub(crate) fn choose(&self, prefix: Option<&str>, whole: &Weights) -> Result<Weights> {
        let subtree = whole.subtree(prefix.or(self.subtree.as_deref()).unwrap_or_default())?;
        Ok(if self.state_dict { subtree.state_dict()? } else { subtree })
    }

    /// In the layout that was asked for. Quantized layers cannot be stacked, so this follows dequantizing.
    pub(crate) fn arranged(&self, model: Weights) -> Result<Weights> {
        Ok(self.layout.iter().try_fold(model, |model, &layout| model.in_layout(layout))?)
    }

    /// The steps up to the filter. Prints what was left out on the way.
    pub(crate) fn unfiltered(
        &self,
        whole: &Weights,
        prefix: Option<&str>,
        dequantize: bool,
    ) -> Result<Weights> {
        let chosen = self.choose(prefix, whole)?;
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

    /// The refusal of a filter that leaves no tensor.
    pub(crate) fn no_match(&self) -> Failure {
        Failure::refusal("no tensor matches --filter").hint(self.advice())
    }

    /// For a filter that matches nothing. Most often it was meant as a part of a name.
    pub(crate) fn advice(&self) -> String {
        let is_anchored =
            |glob: &&String| !(glob.starts_with('!') || glob.starts_with('*') && glob.ends_with('*'));
        let example =
            self.filter.iter().find(is_anchored).map(|glob| format!("*{}*", glob.trim_matches('*')));
        let example = example.map(|glob| format!(", as in --filter {}", output::text::quoted(&glob)));
        format!("a filter covers the whole name, and * stands for any text{}", example.unwrap_or_default())
    }

    /// The model to write. Side files are of use whatever tensors pass, so only a glob with `!` leaves one out.
    pub(crate) fn filtered(&self, weights: &Weights) -> Result<Weights> {
        if self.filter.is_empty() {
            return Ok(weights.clone());
        }
        let filter = self.filter();
        let kept = filter.tensors(weights)?;
        ensure!(!kept.is_empty() || weights.is_empty(), self.no_match());
        Ok(kept.filtered_metadata(|name| filter.takes(name)).filtered_files(|name| !filter.excludes(name)))
    }
}

impl Filter {
    pub(crate) fn takes_all(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    /// The model with only the tensors and skipped entries that pass.
    pub(crate) fn tensors(&self, weights: &Weights) -> Result<Weights> {
        Ok(if self.takes_all() { weights.clone() } else { weights.filtered(|name| self.takes(name))? })
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        (self.included.is_empty() || self.included.iter().any(|glob| glob.matches(name)))
            && !self.excludes(name)
    }

    fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|glob| glob.matches(name))
    }
}
