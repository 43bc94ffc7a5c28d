//! What is worked out about the tensors before anything is printed.

use anyhow::Result;
use sha2::{Digest, Sha256};
use tensor_loader::Tensor;

use crate::output::{self, text};
use crate::selection::Selected;

pub(super) struct Listing {
    pub(super) selected: Selected,
    /// See [`Selected::originals`].
    pub(super) originals: Vec<usize>,
    /// Filled in for originals that have data.
    digests: Option<Vec<[u8; 32]>>,
}

/// Sums that stop at their maximum, which tensors without data can exceed.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) parameters: u64,
    pub(super) bytes: u64,
}

impl Totals {
    pub(super) fn of(tensor: &Tensor) -> Self {
        Self { parameters: tensor.len() as u64, bytes: tensor.byte_len() as u64 }
    }

    pub(super) fn sum(all: impl Iterator<Item = Self>) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            parameters: sum.parameters.saturating_add(more.parameters),
            bytes: sum.bytes.saturating_add(more.bytes),
        })
    }
}

impl Listing {
    pub(super) fn new(selected: Selected) -> Self {
        Self { originals: selected.originals(), selected, digests: None }
    }

    /// The tensors that are not tied to an earlier one, with their positions.
    pub(super) fn distinct(&self) -> impl Iterator<Item = (usize, &Tensor)> + Clone {
        self.selected.tensors.iter().enumerate().filter(|&(position, _)| self.originals[position] == position)
    }

    pub(super) fn add_digests(&mut self) -> Result<()> {
        let readable = self.distinct().filter(|(_, tensor)| tensor.has_data());
        tensor_loader::check_expansion(readable.clone().map(|(_, tensor)| tensor))?;
        let total = Totals::sum(readable.clone().map(|(_, tensor)| Totals::of(tensor)));
        let progress = output::progress("hashing", total.bytes);
        let mut digests = vec![[0; 32]; self.originals.len()];
        for (position, tensor) in readable {
            let mut hasher = Sha256::new();
            tensor.write_to(progress.wrap_write(&mut hasher))?;
            digests[position] = hasher.finalize().into();
        }
        self.digests = Some(digests);
        Ok(())
    }

    pub(super) fn has_digests(&self) -> bool {
        self.digests.is_some()
    }

    pub(super) fn digest(&self, position: usize) -> Option<String> {
        let digests = self.digests.as_ref().filter(|_| self.selected.tensors[position].has_data())?;
        Some(hex::encode(digests[self.originals[position]]))
    }

    /// What is unusual about a tensor, if anything.
    pub(super) fn remarks(&self, position: usize) -> String {
        let (tensors, original) = (&self.selected.tensors, self.originals[position]);
        let tie = match self.selected.weights.aliases().get(tensors[position].name()) {
            Some(target) => Some(format!("alias of {}", text::shortened(target))),
            None if original != position => {
                Some(format!("tied to {}", text::shortened(tensors[original].name())))
            }
            None => None,
        };
        text::special_kind(&tensors[position])
            .into_iter()
            .chain(tie.as_deref())
            .collect::<Vec<_>>()
            .join(", ")
    }
}
