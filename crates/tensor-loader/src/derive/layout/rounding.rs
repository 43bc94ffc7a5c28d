//! Keeps, through a fusion, what its tensors were before a step rounded them.

use std::sync::Arc;

use super::steps::Grid;
use crate::catalog::{Array, Extra};
use crate::{DType, Result};

fn is_provisional(array: &Array) -> bool {
    matches!(array.extra.as_deref(), Some(Extra::Rounded { is_provisional: true, .. }))
}

pub(super) fn views(arrays: &[Vec<&Array>]) -> Grid {
    arrays.iter().map(|row| row.iter().map(|array| array.view.clone()).collect()).collect()
}

/// What `arrange` makes of the arrays. A later cast still rounds only once, and saving still sees overflows.
pub(super) fn arranged(
    arrays: &[Vec<&Array>],
    arrange: impl Fn(Grid) -> Result<Grid>,
) -> Result<Vec<Vec<Array>>> {
    let made = arrange(views(arrays))?;
    let all = || arrays.iter().flatten();
    if all().all(|array| array.unrounded().is_none()) {
        return Ok(made.into_iter().map(|row| row.into_iter().map(Array::from).collect()).collect());
    }
    let is_any_provisional = all().any(|array| is_provisional(array));
    let original = |array: &Array| {
        array
            .unrounded()
            .filter(|_| is_provisional(array) == is_any_provisional)
            .unwrap_or(array)
            .view
            .clone()
    };
    let wider = |first: DType, second: DType| match (first, second) {
        _ if first == second => first,
        (DType::Float64, _) | (_, DType::Float64) => DType::Float64,
        _ => DType::Float32,
    };
    let dtype = all().map(|array| original(array).dtype()).reduce(wider).unwrap_or(DType::Float32);
    let originals = arrays.iter().map(|row| row.iter().map(|array| original(array).cast(dtype)).collect());
    let originals = arrange(originals.collect::<Result<_>>()?)?;
    let rounded = |(view, original)| {
        let extra = Extra::Rounded { original: Array::from(original), is_provisional: is_any_provisional };
        Array { view, extra: Some(Arc::new(extra)) }
    };
    Ok(made
        .into_iter()
        .zip(originals)
        .map(|(row, its)| row.into_iter().zip(its).map(rounded).collect())
        .collect())
}
