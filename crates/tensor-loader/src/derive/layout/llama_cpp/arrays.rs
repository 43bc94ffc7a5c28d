//! What happens to one tensor between the two layouts. Rows move as a whole, so blocks of GGUF stay blocks.

use std::sync::Arc;

use crate::catalog::{Array, Extra};
use crate::context::Context;
use crate::derive::layout::rounding::arranged;
use crate::derive::layout::steps::is_plain;
use crate::error::{bail, error};
use crate::source::{Region, Storage};
use crate::view::{Blocks, Quantization, View};
use crate::{DType, Remedy, Result};

fn blocks(array: &Array) -> Option<&Blocks> {
    let Some(Quantization::Blocks(blocks)) = array.own_quantization() else { return None };
    Some(blocks).filter(|blocks| blocks.stand_alone())
}

pub(super) fn value_shape(array: &Array) -> &[usize] {
    blocks(array).map_or(array.view.shape(), Blocks::value_shape)
}

pub(super) fn require_movable(name: &str, array: &Array) -> Result<()> {
    if is_plain(array) || blocks(array).is_some() {
        return Ok(());
    }
    let dtype = array.view.dtype();
    Err(match array.unrounded() {
        Some(_) => error!(WrongType, "{name:?} is cast to {dtype}, which llama.cpp does not compute with")
            .with_remedies([Remedy::Cast(DType::BFloat16)]),
        None => error!(Unsupported, "{name:?} is {dtype}, and quantized layers cannot change their layout")
            .with_remedies([Remedy::Dequantize]),
    })
}

/// What `arrange` makes of the views of `parts`. It must leave their last axis alone.
fn moved(parts: &[&Array], arrange: impl Fn(&[View]) -> Result<View>) -> Result<Array> {
    let kind = |array: &Array| blocks(array).map(|blocks| blocks.block().name);
    if parts.iter().any(|part| kind(part) != kind(parts[0])) {
        bail!(WrongType, "its parts are not quantized alike");
    }
    let Some(blocks) = blocks(parts[0]) else {
        let mut made = arranged(&[parts.to_vec()], |grid| Ok(vec![vec![arrange(&grid[0])?]]))?;
        return Ok(made.swap_remove(0).swap_remove(0));
    };
    let bytes = arrange(&parts.iter().map(|part| part.view.clone()).collect::<Vec<_>>())?;
    let mut shape = bytes.shape().to_vec();
    shape.last_mut().into_iter().zip(blocks.value_shape().last()).for_each(|(row, values)| *row = *values);
    Ok(Array::quantized(bytes, Some(Quantization::Blocks(Blocks::new(blocks.block().clone(), &shape)))))
}

/// Takes the rows of each head as a matrix of shape `within`, and transposes that.
pub(super) fn regrouped(array: &Array, within: [usize; 2]) -> Result<Array> {
    moved(&[array], |views| {
        let (view, rows) = (&views[0], views[0].shape()[0]);
        let grouped =
            view.reshape(&[rows / (within[0] * within[1]), within[0], within[1], view.len() / rows])?;
        grouped.permute(&[0, 2, 1, 3])?.reshape(view.shape())
    })
}

pub(super) fn stacked(experts: &[Array]) -> Result<Array> {
    moved(&experts.iter().collect::<Vec<_>>(), |views| View::stack(views, 0))
}

/// `stack` has three axes.
pub(super) fn expert(stack: &Array, number: usize) -> Result<Array> {
    moved(&[stack], |views| views[0].narrow(0, number..number + 1)?.reshape(&views[0].shape()[1..]))
}

/// `llama-quantize` drops leading axes of length 1.
pub(super) fn with_leading_axis(array: &Array) -> Result<Array> {
    moved(&[array], |views| views[0].reshape(&[&[1], views[0].shape()].concat()))
}

pub(super) fn of_floats(context: &Arc<Context>, values: &[f32]) -> Result<View> {
    let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    View::row_major(DType::Float32, &[values.len()], Storage::new(Region::held(context, bytes)))
}

/// Marked so that it stays in `float32` in GGUF, whatever the model is cast to.
pub(super) fn left_wide(view: View) -> Array {
    Array { view, extra: Some(Arc::new(Extra::LeftWide)) }
}

/// The values of `array` in `float32`, from before any step rounded them, plus `offset`.
pub(super) fn widened(context: &Arc<Context>, array: &Array, offset: f32) -> Result<Array> {
    let values = match blocks(array) {
        Some(blocks) => blocks.apply(&array.view)?,
        None => array.unrounded().unwrap_or(array).view.cast(DType::Float32)?,
    };
    if offset == 0.0 {
        return Ok(left_wide(values));
    }
    let ones = of_floats(context, &vec![1.0; values.len()])?.reshape(values.shape())?;
    View::weighted_sum(values.shape(), [(&values, 1.0), (&ones, offset)], 1.0).map(left_wide)
}
