//! The weighted mean of checkpoints of one model.

use super::{Draft, in_input, quantized_names, require_values};
use crate::Result;
use crate::catalog::Catalog;
use crate::error::bail;
use crate::view::View;

impl Draft<'_> {
    /// The base has the weight 1. Counters and other integers have no mean, and stay the base's.
    pub(crate) fn average(&mut self, others: &[(&Catalog, f64)]) -> Result<()> {
        let total = (1.0 + others.iter().map(|(_, weight)| weight).sum::<f64>()) as f32;
        if !total.is_normal() {
            bail!(
                InvalidArgument,
                "the weights of the average add up to {total}, with 1 for the first model"
            );
        }
        let mut terms: Vec<_> = self.slots.values().map(|slot| vec![(slot.view().clone(), 1.0)]).collect();
        self.slots
            .keys()
            .try_for_each(|name| require_values(&self.quantized, name))
            .map_err(in_input(self.base))?;
        for &(other, weight) in others {
            for (terms, view) in terms.iter_mut().zip(self.counterparts(other).map_err(in_input(other))?) {
                terms.push((view, weight as f32));
            }
        }
        for (slot, terms) in self.slots.values_mut().zip(terms) {
            if slot.view().dtype().is_float() && slot.view().has_data() {
                let terms = terms.iter().map(|(view, weight)| (view, *weight));
                slot.change(View::weighted_sum(slot.view().shape(), terms, total)?);
            }
        }
        Ok(())
    }

    /// The tensor of `other` for each slot.
    fn counterparts(&self, other: &Catalog) -> Result<Vec<View>> {
        let quantized = quantized_names(other)?;
        for (name, _) in other.arrays() {
            require_values(&quantized, name)?;
            if !self.slots.contains_key(name) {
                bail!(InvalidArgument, "cannot average: it has {name:?}, which the first model lacks");
            }
        }
        let counterpart = |name: &str, ours: &View| {
            let Some(theirs) = other.view(name) else {
                bail!(InvalidArgument, "cannot average: it lacks {name:?}, which the first model has");
            };
            if theirs.shape() != ours.shape() {
                let (theirs, ours) = (theirs.shape(), ours.shape());
                bail!(
                    InvalidArgument,
                    "cannot average: {name:?} has shape {theirs:?}, but {ours:?} in the first model"
                );
            }
            if theirs.dtype().is_float() != ours.dtype().is_float() || ours.dtype().is_complex() {
                bail!(WrongType, "cannot average {name:?}: it is {} and {}", ours.dtype(), theirs.dtype());
            }
            Ok(theirs.clone())
        };
        self.slots.iter().map(|(name, slot)| counterpart(name, slot.view())).collect()
    }
}
