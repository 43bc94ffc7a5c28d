//! What becomes of a quantization when its codes are permuted, reshaped or joined.

use std::ops::Range;

use super::{Linear, Quantization};
use crate::error::bail;
use crate::view::{Blocks, Dims, Step, View};
use crate::{DType, Result};

/// Codes that no scheme describes any more. Their values took the same steps as they did.
#[derive(Clone)]
pub(crate) struct Rearranged {
    pub(super) values: View,
    /// It differs from that of the values along an axis that was a row of blocks.
    code_shape: Dims,
}

impl Rearranged {
    pub(super) fn elementwise(values: View) -> Self {
        Self { code_shape: values.shape().into(), values }
    }

    pub(super) fn narrow(&self, axis: usize, range: &Range<usize>) -> Result<Self> {
        if self.code_shape[axis] != self.values.shape()[axis] {
            bail!(Unsupported, "dequantize rearranged blocks before narrowing them");
        }
        let mut code_shape = self.code_shape.clone();
        code_shape[axis] = range.len();
        Ok(Self { values: self.values.narrow(axis, range.clone())?, code_shape })
    }
}

impl Quantization {
    /// That of `result`, which `step` made of `codes` that have these `quantizations`.
    pub(crate) fn after(
        step: Step<'_>,
        codes: &[View],
        quantizations: &[Option<&Self>],
        result: &View,
    ) -> Option<Self> {
        quantizations.iter().any(Option::is_some).then(|| {
            let kept =
                kept_blocks(step, quantizations, result.shape()).or_else(|| kept_scales(step, quantizations));
            kept.unwrap_or_else(|| {
                rearranged(step, codes, quantizations, result).map_or_else(Self::Unknown, Self::Rearranged)
            })
        })
    }
}

/// Blocks of one type stay what they are as long as the last axis holds them whole and in order.
fn kept_blocks(
    step: Step<'_>,
    quantizations: &[Option<&Quantization>],
    shape: &[usize],
) -> Option<Quantization> {
    let Some(Quantization::Blocks(first)) = quantizations[0] else { return None };
    let (block, (&row, rows)) = (first.block(), shape.split_last()?);
    let is_alike = |quantization: &Option<&Quantization>| {
        matches!(quantization, Some(Quantization::Blocks(its))
            if its.stand_alone() && (its.block().name, its.block().is_big_endian) == (block.name, block.is_big_endian))
    };
    let are_whole = match step {
        Step::Permute(axes) => axes.last() == Some(&rows.len()),
        Step::Stack(axis) => axis < rows.len(),
        Step::Reshape(_) | Step::Concat(_) => row % block.bytes == 0,
    };
    let value_shape = [rows, &[(row / block.bytes).checked_mul(block.values)?]].concat();
    (are_whole && quantizations.iter().all(is_alike))
        .then(|| Quantization::Blocks(Blocks::new(block.clone(), &value_shape)))
}

/// Scales follow their axis, and are joined where the codes are joined along it.
fn kept_scales(step: Step<'_>, quantizations: &[Option<&Quantization>]) -> Option<Quantization> {
    let Some(Quantization::Linear(first)) = quantizations[0] else { return None };
    let kept = match (step, first.axis) {
        (Step::Permute(_) | Step::Reshape(_), None) => first.clone(),
        (Step::Permute(axes), Some(axis)) => {
            Linear { axis: axes.iter().position(|&old| old == axis), ..first.clone() }
        }
        (Step::Concat(joined), Some(axis)) if joined == axis => {
            let join = |part: fn(&Linear) -> Option<&View>| {
                let parts = quantizations.iter().map(|quantization| match quantization {
                    Some(Quantization::Linear(its))
                        if (its.scheme, its.axis) == (first.scheme, first.axis) =>
                    {
                        part(its).cloned()
                    }
                    _ => None,
                });
                View::concat(&parts.collect::<Option<Vec<_>>>()?, 0).ok()
            };
            let zero = if first.zero.is_some() { Some(join(|its| its.zero.as_ref())?) } else { None };
            Linear { scale: join(|its| Some(&its.scale))?, zero, ..first.clone() }
        }
        _ => return None,
    };
    Some(Quantization::Linear(kept))
}

fn rearranged(
    step: Step<'_>,
    codes: &[View],
    quantizations: &[Option<&Quantization>],
    result: &View,
) -> Result<Rearranged> {
    let values_of = |(codes, quantization): (&View, &Option<&Quantization>)| {
        let values = quantization.map_or_else(|| codes.cast(DType::Float32), |known| known.apply(codes))?;
        // A shape for the codes says nothing of packed values, and AWQ's words have other axes than theirs.
        let needs_same_shape =
            matches!(step, Step::Reshape(_)) || matches!(quantization, Some(Quantization::Awq { .. }));
        let is_scattered = match quantization {
            Some(Quantization::Layer(layer)) => !layer.is_elementwise,
            Some(Quantization::Blocks(blocks)) => blocks.value_shape() != blocks.stored_shape(),
            Some(Quantization::Boxes(boxes)) => boxes.rows.is_some(),
            _ => false,
        };
        if is_scattered || (needs_same_shape && values.shape() != codes.shape()) {
            bail!(Unsupported, "dequantize packed values before rearranging them");
        }
        Ok(values)
    };
    let values: Vec<_> = codes.iter().zip(quantizations).map(values_of).collect::<Result<_>>()?;
    Ok(Rearranged { values: step.apply(&values)?, code_shape: result.shape().into() })
}
