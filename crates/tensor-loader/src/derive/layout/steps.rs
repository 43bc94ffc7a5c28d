//! Runs the steps of a fusion on views, forwards and backwards.

use std::sync::Arc;

use model_layouts::{Length, Step};

use crate::catalog::Array;
use crate::context::Context;
use crate::derive::dequantize::is_in_layer;
use crate::error::{bail, error};
use crate::view::{Dims, View};
use crate::{Limit, Result};

/// What a view of one part of a stack costs, in [`Limit::Steps`]. A shape may claim any number of them.
const STEPS_PER_PART: u64 = 16;

/// The tensors of a fusion: a row for each number, such as an expert's, and in it one for each position.
pub(super) type Grid = Vec<Vec<View>>;

/// Codes mean nothing without their scales, which would have to take the same steps.
pub(super) fn is_plain(array: &Array) -> bool {
    let dtype = array.view.dtype();
    dtype.is_float() && dtype.size() > 1 && array.own_quantization().is_none() && !is_in_layer(array)
}

fn length(view: &View, axis: usize) -> Result<usize> {
    let shape = view.shape();
    shape.get(axis).copied().ok_or_else(|| error!(Malformed, "there is no axis {axis} in shape {shape:?}"))
}

fn each(grid: Grid, step: impl Fn(usize, &View) -> Result<View>) -> Result<Grid> {
    grid.iter().map(|row| row.iter().enumerate().map(|(at, view)| step(at, view)).collect()).collect()
}

fn transposed(view: &View, first: usize, second: usize) -> Result<View> {
    length(view, first.max(second))?;
    let mut axes: Dims = (0..view.shape().len()).collect();
    axes.swap(first, second);
    view.permute(&axes)
}

/// Within each of `groups` runs along `axis`, puts the even indices before the odd ones, or undoes that.
fn unwoven(view: &View, axis: usize, groups: usize, is_undoing: bool) -> Result<View> {
    let (shape, len) = (view.shape(), length(view, axis)?);
    let Some(half) = len.checked_div(groups).map(|run| run / 2).filter(|half| half * 2 * groups == len)
    else {
        bail!(Malformed, "{len} rows are not pairs in each of {groups} heads");
    };
    let runs = if is_undoing { [groups, 2, half] } else { [groups, half, 2] };
    let paired = view.reshape(&[&shape[..axis], &runs, &shape[axis + 1..]].concat())?;
    transposed(&paired, axis + 1, axis + 2)?.reshape(shape)
}

/// The steps that go tensor by tensor and are undone by the same call.
fn reordered(step: &Step, grid: Grid, is_undoing: bool) -> Result<Grid> {
    each(grid, |position, view| match step {
        Step::Transpose(first, second) => transposed(view, *first, *second),
        Step::Unweave(axis) => unwoven(view, *axis, 1, is_undoing),
        Step::Rotary(heads) => {
            heads[position].map_or(Ok(view.clone()), |heads| unwoven(view, 0, heads, is_undoing))
        }
        Step::Lift if is_undoing => view.reshape(view.shape().get(1..).unwrap_or_default()),
        Step::Lift => view.reshape(&[&[1], view.shape()].concat()),
        Step::Join(_) | Step::Chain(_) | Step::Cut(..) | Step::Trim { .. } => Ok(view.clone()),
    })
}

fn lengths_of(view: &View, axis: usize, parts: &[Length]) -> Result<Vec<usize>> {
    let whole = length(view, axis)?;
    let shares = |part: &Length| if let Length::Shares(shares) = part { Some(*shares) } else { None };
    let fitted = || {
        let all = parts.iter().filter_map(shares).try_fold(0usize, usize::checked_add)?;
        let (unit, rest) = if parts.contains(&Length::Rest) {
            (1, whole.checked_sub(all)?)
        } else {
            (whole.checked_div(all).filter(|unit| unit * all == whole)?, 0)
        };
        Some(parts.iter().map(|part| shares(part).map_or(rest, |shares| shares * unit)).collect())
    };
    let (count, shape) = (parts.len(), view.shape());
    fitted()
        .ok_or_else(|| error!(Malformed, "shape {shape:?} does not give {count} parts as the settings say"))
}

/// As `torch.chunk` cuts: only the last parts may be shorter.
fn even_lengths(whole: usize, count: usize) -> Vec<usize> {
    let most = whole.div_ceil(count.max(1));
    (0..count).map(|at| most.min(whole.saturating_sub(at * most))).collect()
}

fn cut(view: &View, axis: usize, lengths: &[usize]) -> Result<Vec<View>> {
    let mut end = 0;
    let part = |&len: &usize| {
        end += len;
        view.narrow(axis, end - len..end)
    };
    lengths.iter().map(part).collect()
}

fn padded(view: &View, rows: usize, context: &Arc<Context>) -> Result<View> {
    let missing = rows.saturating_sub(length(view, 0)?);
    if missing == 0 {
        return Ok(view.clone());
    }
    let shape = [&[missing], &view.shape()[1..]].concat();
    View::concat(&[view.clone(), View::zeros(context, view.dtype(), &shape)?], 0)
}

fn joined(grid: &Grid, axis: usize) -> Result<Grid> {
    grid.iter().map(|row| Ok(vec![View::concat(row, axis)?])).collect()
}

/// The module's tensors, as one row.
pub(super) fn apply(steps: &[Step], mut grid: Grid) -> Result<Grid> {
    for step in steps {
        grid = match step {
            Step::Join(axis) => joined(&grid, *axis)?,
            Step::Chain(_) => joined(&vec![grid.concat()], 0)?,
            Step::Cut(axis, parts) => vec![cut(&grid[0][0], *axis, &lengths_of(&grid[0][0], *axis, parts)?)?],
            Step::Trim { kept, .. } => each(grid, |_, view| view.narrow(0, 0..length(view, 0)?.min(*kept)))?,
            _ => reordered(step, grid, false)?,
        };
    }
    Ok(vec![grid.concat()])
}

/// The file's tensors, of which each row has `positions`. Where a cut is free, it is as in `stored`, if given.
pub(super) fn undo(
    steps: &[Step],
    mut grid: Grid,
    positions: usize,
    stored: Option<&Grid>,
    context: &Arc<Context>,
) -> Result<Grid> {
    let is_lifted = steps.contains(&Step::Lift);
    let fitting = |lengths: Option<Vec<usize>>, whole: usize, count: usize| {
        lengths
            .filter(|lengths| lengths.iter().sum::<usize>() == whole)
            .unwrap_or_else(|| even_lengths(whole, count))
    };
    for step in steps.iter().rev() {
        grid = match *step {
            Step::Cut(axis, _) => joined(&grid, axis)?,
            Step::Chain(count) => {
                let whole = length(&grid[0][0], 0)?;
                let count = if is_lifted { whole } else { stored.map(Vec::len).or(count).unwrap_or(1) };
                context.check(Limit::Steps, STEPS_PER_PART.saturating_mul(count as u64))?;
                let known =
                    stored.filter(|_| !is_lifted).map(|rows| rows.iter().map(|row| row[0].shape()[0]));
                let parts = cut(&grid[0][0], 0, &fitting(known.map(Iterator::collect), whole, count))?;
                parts.into_iter().map(|part| vec![part]).collect()
            }
            Step::Join(axis) => {
                let stored_axis = axis - usize::from(is_lifted);
                let known = stored.map(|rows| rows[0].iter().map(|view| view.shape()[stored_axis]).collect());
                let parts = |row: &Vec<View>| {
                    cut(&row[0], axis, &fitting(Option::clone(&known), length(&row[0], axis)?, positions))
                };
                grid.iter().map(parts).collect::<Result<_>>()?
            }
            Step::Trim { stored: rows, .. } => each(grid, |_, view| padded(view, rows, context))?,
            _ => reordered(step, grid, true)?,
        };
    }
    Ok(grid)
}
