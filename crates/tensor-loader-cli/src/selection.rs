//! The flags that choose a part of a file, and that part.

use std::collections::hash_map::{HashMap, RandomState};
use std::hash::BuildHasher;

use anyhow::Result;
use clap::Args;
use tensor_loader::{ErrorKind, Map, Skipped, Tensor, Weights};
use wildmatch::WildMatch;

use crate::failure::Failure;
use crate::output::{self, style};

#[derive(Args)]
#[command(next_help_heading = "Selection, in this order")]
pub(crate) struct Selection {
    /// Take what lies under this prefix, and drop the prefix from its names
    #[arg(long, value_name = "PREFIX")]
    subtree: Option<String>,
    /// Take the model's weights, named as PyTorch's state_dict() names them
    #[arg(long)]
    pub(crate) state_dict: bool,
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
        self.choose(prefix, whole).map(|weights| self.filter(weights))
    }

    /// The steps before the filter.
    pub(crate) fn choose(&self, prefix: Option<&str>, whole: &Weights) -> Result<Weights> {
        note_part(whole);
        let subtree = whole.subtree(prefix.or(self.subtree.as_deref()).unwrap_or_default())?;
        if self.state_dict { state_dict(&subtree) } else { Ok(subtree) }
    }

    pub(crate) fn filter(&self, weights: Weights) -> Selected {
        let filter = Filter::new(&self.filter);
        let tensors = weights.tensors().filter(|tensor| filter.takes(tensor.name())).collect();
        Selected { weights, tensors, filter }
    }
}

/// Says so if `weights` is only one rank's file.
pub(crate) fn note_part(weights: &Weights) {
    weights.part_of().into_iter().for_each(|part| output::message(style::WARNING, "note", part));
}

fn state_dict(weights: &Weights) -> Result<Weights> {
    weights.state_dict().map_err(|error| match error.kind() {
        ErrorKind::Ambiguous => Failure::refusal(error).hint("choose one with --subtree PREFIX").into(),
        _ => error.into(),
    })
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

    /// The metadata and the side files that the filter leaves out. To a target that takes side files,
    /// they are of use whatever tensors it gets, so there only a glob with `!` leaves them out.
    pub(crate) fn filtered_out(&self, takes_files: bool) -> impl Iterator<Item = &str> {
        let metadata =
            self.weights.metadata().iter().map(|(name, _)| name).filter(|name| !self.filter.takes(name));
        let is_out = move |name: &&str| {
            if takes_files { self.filter.excludes(name) } else { !self.filter.takes(name) }
        };
        metadata.chain(self.weights.files().iter().map(|(name, _)| name).filter(is_out))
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

    /// For each tensor, the position of the first one that it is tied to, or else its own.
    pub(crate) fn originals(&self) -> Vec<usize> {
        // Hashes are kept instead of ids, which would take over 100 MB for a million tensors.
        let (mut first_with_hash, hasher) = (HashMap::new(), RandomState::new());
        let original = |(position, tensor): (usize, &Tensor)| {
            let id = tensor.view_id();
            let first = *first_with_hash.entry(hasher.hash_one(&id)).or_insert(position);
            let is_tied = first != position && !tensor.is_empty() && self.tensors[first].view_id() == id;
            if is_tied { first } else { position }
        };
        self.tensors.iter().enumerate().map(original).collect()
    }
}
