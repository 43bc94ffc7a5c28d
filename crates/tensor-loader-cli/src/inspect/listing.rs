//! What is worked out about the tensors before anything is printed.

use anyhow::Result;
use sha2::{Digest, Sha256};
use tensor_loader::Tensor;

use super::quantized::{Quantized, SchemeTotals};
use crate::elements::{self, Block, Order, Summary};
use crate::output::{self, style, text};
use crate::selection::Selected;

pub(super) struct Listing {
    pub(super) selected: Selected,
    /// See [`Selected::originals`].
    pub(super) originals: Vec<usize>,
    pub(super) quantized: Quantized,
    /// Filled in for originals that have data.
    digests: Option<Vec<[u8; 32]>>,
    /// Filled in for originals that have numbers.
    summaries: Option<Vec<Option<Summary>>>,
}

/// Sums that stop at their maximum, which tensors without data can exceed.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) parameters: u64,
    pub(super) bytes: u64,
}

impl Totals {
    pub(super) fn sum(all: impl Iterator<Item = Self>) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            parameters: sum.parameters.saturating_add(more.parameters),
            bytes: sum.bytes.saturating_add(more.bytes),
        })
    }
}

impl Listing {
    pub(super) fn new(selected: Selected) -> Self {
        // What is stored can be listed even if its meaning is unknown.
        let quantized = Quantized::of(&selected.weights).unwrap_or_else(|error| {
            output::message(style::WARNING, "note", format_args!("cannot be dequantized: {error}"));
            Quantized::default()
        });
        Self { originals: selected.originals(), selected, quantized, digests: None, summaries: None }
    }

    pub(super) fn totals_of(&self, tensor: &Tensor) -> Totals {
        Totals { parameters: self.quantized.parameters(tensor), bytes: tensor.byte_len() as u64 }
    }

    pub(super) fn totals(&self) -> Totals {
        Totals::sum(self.distinct().map(|(_, tensor)| self.totals_of(tensor)))
    }

    pub(super) fn schemes(&self) -> Vec<SchemeTotals<'_>> {
        self.quantized.by_scheme(self.distinct().map(|(_, tensor)| tensor))
    }

    /// The tensors that are not tied to an earlier one, with their positions.
    pub(super) fn distinct(&self) -> impl Iterator<Item = (usize, &Tensor)> + Clone {
        self.selected.tensors.iter().enumerate().filter(|&(position, _)| self.originals[position] == position)
    }

    /// Reads every tensor once, for both.
    pub(super) fn read(&mut self, wants_digests: bool, wants_summaries: bool) -> Result<()> {
        let readable = self.distinct().filter(|(_, tensor)| tensor.has_data());
        let (positions, tensors): (Vec<_>, Vec<_>) =
            readable.map(|(position, tensor)| (position, tensor.clone())).unzip();
        tensor_loader::check_expansion(&tensors)?;
        let mut digests = wants_digests.then(|| vec![[0; 32]; self.originals.len()]);
        let progress = output::progress(
            "reading",
            Totals::sum(tensors.iter().map(|tensor| self.totals_of(tensor))).bytes,
        );
        let mut summaries =
            wants_summaries.then(|| self.selected.tensors.iter().map(Summary::of).collect::<Vec<_>>());
        let mut hasher = Sha256::new();
        elements::stream(&tensors, Order::AsStored, &progress, |chunk| {
            let (position, bytes) = (positions[chunk.index()], chunk.bytes());
            if let Some(digests) = &mut digests {
                hasher.update(bytes);
                if chunk.is_last() {
                    digests[position] = hasher.finalize_reset().into();
                }
            }
            let Some(summary) = summaries.as_mut().and_then(|all| all[position].as_mut()) else {
                return Ok(());
            };
            Block::split(chunk.tensor().dtype(), bytes).try_for_each(|block| summary.add_block(block))
        })?;
        (self.digests, self.summaries) = (digests, summaries);
        Ok(())
    }

    pub(super) fn has_summaries(&self) -> bool {
        self.summaries.is_some()
    }

    pub(super) fn summary(&self, position: usize) -> Option<&Summary> {
        self.summaries.as_ref()?[self.originals[position]].as_ref()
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
        let layer = self.quantized.layer(&tensors[position]).map(|layer| {
            format!("{} {:?}, {:.2} bits per weight", layer.scheme(), layer.shape(), layer.bits_per_weight())
        });
        text::special_kind(&tensors[position])
            .into_iter()
            .chain(tensors[position].time_type())
            .chain(tie.as_deref())
            .chain(layer.as_deref())
            .collect::<Vec<_>>()
            .join(", ")
    }
}
