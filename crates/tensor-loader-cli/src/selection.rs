//! The flags that choose a part of a file, and that part.

use anyhow::{Result, ensure};
use clap::Args;
use tensor_loader::{Map, Skipped, Tensor, Weights};
use wildmatch::WildMatch;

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
    /// Take the names that match, with * and ?; a leading ! leaves them out instead (repeatable)
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
}

/// What the flags chose.
pub(crate) struct Selected {
    pub(crate) weights: Weights,
    pub(crate) tensors: Vec<Tensor>,
    filter: Filter,
}

#[derive(Default)]
struct Filter {
    included: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
}

impl Filter {
    fn new(globs: &[String]) -> Self {
        let mut filter = Self::default();
        for glob in globs {
            match glob.strip_prefix('!') {
                Some(glob) => filter.excluded.push(WildMatch::new(glob)),
                None => filter.included.push(WildMatch::new(glob)),
            }
        }
        filter
    }

    fn takes(&self, name: &str) -> bool {
        (self.included.is_empty() || self.included.iter().any(|glob| glob.matches(name)))
            && !self.excludes(name)
    }

    fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|glob| glob.matches(name))
    }
}

impl Selection {
    pub(crate) fn apply(&self, whole: &Weights) -> Result<Selected> {
        self.apply_under(None, whole)
    }

    /// `prefix` stands in for `--subtree`.
    pub(crate) fn apply_under(&self, prefix: Option<&str>, whole: &Weights) -> Result<Selected> {
        let chosen = self.choose(prefix, whole)?;
        output::notes(chosen.notices());
        Ok(self.filter(chosen))
    }

    /// The steps before the filter.
    pub(crate) fn choose(&self, prefix: Option<&str>, whole: &Weights) -> Result<Weights> {
        let subtree = whole.subtree(prefix.or(self.subtree.as_deref()).unwrap_or_default())?;
        Ok(if self.state_dict { subtree.state_dict()? } else { subtree })
    }

    /// The filter as a step. Side files are of use whatever tensors pass, so only a glob with `!` leaves one out.
    pub(crate) fn filtered(&self, weights: &Weights) -> Result<Weights> {
        if self.filter.is_empty() {
            return Ok(weights.clone());
        }
        let filter = Filter::new(&self.filter);
        let kept = weights.filtered(|name| filter.takes(name))?;
        ensure!(!kept.is_empty() || weights.is_empty(), "no tensor matches --filter");
        Ok(kept.filtered_metadata(|name| filter.takes(name)).filtered_files(|name| !filter.excludes(name)))
    }

    pub(crate) fn filter(&self, weights: Weights) -> Selected {
        let filter = Filter::new(&self.filter);
        let tensors = weights.tensors().filter(|tensor| filter.takes(tensor.name())).collect();
        Selected { weights, tensors, filter }
    }
}

impl Selected {
    /// With each quantized layer as one tensor of real values, whose name the filter then judges.
    pub(crate) fn dequantized(self) -> Result<Self> {
        let weights = self.weights.dequantized()?;
        let tensors = weights.tensors().filter(|tensor| self.filter.takes(tensor.name())).collect();
        Ok(Self { weights, tensors, ..self })
    }

    /// The entries of a section, such as [`Weights::metadata`], that pass the filter.
    pub(crate) fn section<'s, T: 's>(
        &'s self,
        section: fn(&Weights) -> &Map<T>,
    ) -> impl Iterator<Item = (&'s str, &'s T)> + Clone {
        section(&self.weights).iter().filter(|(name, _)| self.filter.takes(name))
    }

    pub(crate) fn skipped(&self) -> impl Iterator<Item = &Skipped> + Clone {
        self.weights.skipped().iter().filter(|skipped| self.filter.takes(skipped.name()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<Tensor> {
        self.weights.get(name).filter(|_| self.filter.takes(name))
    }

    /// Whether there were tensors and the filter let none pass, which is most likely a typing mistake.
    pub(crate) fn is_all_filtered_out(&self) -> bool {
        self.tensors.is_empty() && !self.weights.is_empty()
    }
}
