//! What is worked out about the tensors before anything is printed.

use anyhow::Result;
use sha2::{Digest, Sha256};
use tensor_loader::{Chunk, Inventory, Map, Skipped, Statistics, Tensor, Weights};

use crate::output::{self, style, text};
use crate::selection::Filter;

pub(super) struct Listing {
    /// Before the filter, so that an alias can name a tensor that is not listed.
    pub(super) weights: Weights,
    filter: Filter,
    /// Of the tensors that pass.
    pub(super) inventory: Inventory,
    /// Filled in for tensors that have data and are not tied to an earlier one.
    digests: Option<Vec<[u8; 32]>>,
    pub(super) statistics: Option<Vec<Option<Statistics>>>,
}

impl Listing {
    pub(super) fn new(weights: Weights, filter: Filter, sorts: bool) -> Result<Self> {
        let inventory = Inventory::new(&filter.tensors(&weights)?);
        let inventory = if sorts { inventory.sorted() } else { inventory };
        if let Some(error) = inventory.quantization_error() {
            output::message(style::WARNING, "note", format_args!("cannot be dequantized: {error}"));
        }
        Ok(Self { weights, filter, inventory, digests: None, statistics: None })
    }

    pub(super) fn tensors(&self) -> &[Tensor] {
        self.inventory.tensors()
    }

    /// The entries of a section, such as [`Weights::metadata`], that pass the filter.
    pub(super) fn section<'s, T: 's>(
        &'s self,
        section: fn(&Weights) -> &Map<T>,
    ) -> impl Iterator<Item = (&'s str, &'s T)> + Clone {
        section(&self.weights).iter().filter(|(name, _)| self.filter.takes(name))
    }

    pub(super) fn skipped(&self) -> impl Iterator<Item = &Skipped> + Clone {
        self.weights.skipped().iter().filter(|skipped| self.filter.takes(skipped.name()))
    }

    /// Whether there is a filter, and nothing of any kind passes it.
    pub(super) fn is_filtered_away(&self) -> bool {
        let texts = self.section(Weights::classes).chain(self.section(Weights::references)).count();
        let others = self.section(Weights::metadata).count() + self.section(Weights::files).count();
        !self.filter.takes_all() && self.tensors().len() + self.skipped().count() + texts + others == 0
    }

    /// Reads every tensor once, for both.
    pub(super) fn read(&mut self, wants_digests: bool, wants_statistics: bool) -> Result<()> {
        let (tensors, options) = (self.tensors(), output::with_progress("reading"));
        let (mut digests, mut hasher) = (wants_digests.then(|| vec![[0; 32]; tensors.len()]), Sha256::new());
        let mut digest = |position: usize, chunk: &Chunk<'_>| {
            let Some(digests) = &mut digests else { return };
            hasher.update(chunk.bytes());
            if chunk.is_last() {
                digests[position] = hasher.finalize_reset().into();
            }
        };
        if wants_statistics {
            self.statistics = Some(options.statistics_and(tensors, digest)?);
        } else {
            let read: Vec<_> = self.distinct().filter(|&position| tensors[position].has_data()).collect();
            options.stream(read.iter().map(|&position| &tensors[position]), |chunk| {
                digest(read[chunk.index()], &chunk);
                Ok(())
            })?;
        }
        self.digests = digests;
        Ok(())
    }

    /// The positions of the tensors that are not tied to an earlier one.
    pub(super) fn distinct(&self) -> impl Iterator<Item = usize> {
        let originals = self.inventory.originals();
        (0..originals.len()).filter(|&position| originals[position] == position)
    }

    pub(super) fn statistics_at(&self, position: usize) -> Option<&Statistics> {
        self.statistics.as_ref()?[position].as_ref()
    }

    pub(super) fn has_digests(&self) -> bool {
        self.digests.is_some()
    }

    pub(super) fn digest(&self, position: usize) -> Option<String> {
        let digests = self.digests.as_ref().filter(|_| self.tensors()[position].has_data())?;
        Some(hex::encode(digests[self.inventory.originals()[position]]))
    }

    /// The remarks that all of these tensors have, or else how many of them have any.
    pub(super) fn shared_remarks(&self, positions: &[usize]) -> String {
        let mut remarks: Vec<_> = positions.iter().map(|&position| self.remarks(position)).collect();
        let marked = remarks.iter().filter(|remark| !remark.is_empty()).count();
        remarks.dedup();
        if remarks.len() == 1 { remarks.remove(0) } else { format!("{marked} with remarks of their own") }
    }

    /// What is unusual about a tensor, if anything.
    pub(super) fn remarks(&self, position: usize) -> String {
        let (tensors, original) = (self.tensors(), self.inventory.originals()[position]);
        let tie = match self.weights.aliases().get(tensors[position].name()) {
            Some(target) => Some(format!("alias of {}", text::shortened(target))),
            None if original != position => {
                Some(format!("tied to {}", text::shortened(tensors[original].name())))
            }
            None => None,
        };
        let layer = self.inventory.layer(&tensors[position]).map(|layer| {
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
