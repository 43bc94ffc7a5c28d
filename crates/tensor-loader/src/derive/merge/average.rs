//! The weighted mean of checkpoints of one model.

use super::{in_input, merged, quantized_names, require_values, widened};
use crate::Result;
use crate::catalog::Catalog;
use crate::error::bail;
use crate::view::View;

/// The base has the weight 1. Counters and other integers have no mean, and stay the base's.
pub(crate) fn average(base: &Catalog, others: &[(&Catalog, f64)]) -> Result<Catalog> {
    let total = (1.0 + others.iter().map(|(_, weight)| weight).sum::<f64>()) as f32;
    if !total.is_normal() {
        bail!(InvalidArgument, "the weights of the average add up to {total}, with 1 for the first model");
    }
    let quantized = quantized_names(base)?;
    base.arrays().try_for_each(|(name, _)| require_values(&quantized, name)).map_err(in_input(base))?;
    let before = widened(base, &quantized)?;
    let mut terms: Vec<_> = before.values().map(|array| vec![(array.view.clone(), 1.0)]).collect();
    for &(other, weight) in others {
        for (terms, view) in terms.iter_mut().zip(counterparts(base, other).map_err(in_input(other))?) {
            terms.push((view, weight as f32));
        }
    }
    let mut after = before.clone();
    for (array, terms) in after.values_mut().zip(terms) {
        if array.view.dtype().is_float() && array.view.has_data() {
            let terms = terms.iter().map(|(view, weight)| (view, *weight));
            *array = View::weighted_sum(array.view.shape(), terms, total)?.into();
        }
    }
    merged(base, &before, &after, &str::to_owned)
}

/// The tensor of `other` for each of the base's.
fn counterparts(base: &Catalog, other: &Catalog) -> Result<Vec<View>> {
    other.require_whole()?;
    let quantized = quantized_names(other)?;
    for (name, _) in other.arrays() {
        require_values(&quantized, name)?;
        if base.position(name).is_none() {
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
    base.arrays().map(|(name, array)| counterpart(name, &array.view)).collect()
}
