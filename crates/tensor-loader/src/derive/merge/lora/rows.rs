//! The rows that `trainable_token_indices` trains, which may be those of new tokens.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::adapter::TrainedRows;
use super::tensors::{Span, Tensors, widened};
use crate::Result;
use crate::context::Context;
use crate::derive::architecture::Architecture;
use crate::error::bail;
use crate::view::View;

/// Trained rows, each with the tensor that they go to.
type Placed<'a> = [(String, &'a TrainedRows)];

fn listed<'p>(placed: &'p Placed<'_>) -> impl Iterator<Item = (&'p str, &'p [usize], &'p View)> {
    placed.iter().filter_map(|(name, rows)| Some((name.as_str(), rows.indices.as_deref()?, &rows.values)))
}

/// PEFT may save a layer's rows again under the name of one that is tied to it. Any other unlisted rows have no place.
pub(super) fn require_listed(placed: &Placed<'_>, tensors: &Tensors, context: &Context) -> Result<()> {
    let mut by_group = HashMap::default();
    for (name, _, values) in listed(placed) {
        by_group.insert(tensors.group(tensors.position(name)?), values);
    }
    for (name, rows) in placed.iter().filter(|(_, rows)| rows.indices.is_none()) {
        match by_group.get(&tensors.group(tensors.position(name)?)) {
            Some(values) if values.has_same_elements(&rows.values, context)? => {}
            _ => bail!(
                Malformed,
                "trainable_token_indices does not list the rows of {name:?}, and they repeat those of no tied layer"
            ),
        }
    }
    Ok(())
}

/// Makes room for the rows of new tokens, all of which [`put`] then fills.
pub(super) fn grow(placed: &Placed<'_>, architecture: &Architecture, tensors: &mut Tensors) -> Result<()> {
    for (name, indices, values) in listed(placed) {
        let position = tensors.position(name)?;
        let matrix = tensors.view(position);
        let &[len, width] = matrix.shape() else { continue };
        let new: HashSet<_> = indices.iter().copied().filter(|&index| index >= len).collect();
        let is_vocabulary = architecture.vocabulary_axis(name).is_some_and(|sized| sized.axis == 0);
        if new.is_empty() || !is_vocabulary || values.shape() != [indices.len(), width] {
            continue;
        }
        if let Some(lacking) = (len..).take(new.len()).find(|index| !new.contains(index)) {
            bail!(
                InvalidArgument,
                "by trainable_token_indices the vocabulary has grown beyond the base's {len}, but the adapter lacks \
                 row {lacking} of {name:?}; save it with save_embedding_layers=True"
            );
        }
        let room = widened(values)?.narrow(0, 0..new.len())?;
        let grown = View::concat(&[tensors.read(&[Span::whole(name)])?, room], 0)?;
        tensors.set(position, &grown);
    }
    Ok(())
}

pub(super) fn put(placed: &Placed<'_>, tensors: &mut Tensors) -> Result<()> {
    for (name, indices, values) in listed(placed) {
        let spans = [Span::whole(name)];
        let changed = with_rows(&tensors.read(&spans)?, indices, values)
            .map_err(|error| error.at(format_args!("{name:?}")))?;
        tensors.write(&spans, &changed)?;
    }
    Ok(())
}

fn with_rows(matrix: &View, indices: &[usize], values: &View) -> Result<View> {
    let values = widened(values)?;
    let len = match (matrix.shape(), values.shape()) {
        (&[len, width], shape)
            if shape == [indices.len(), width] && indices.iter().all(|&index| index < len) =>
        {
            len
        }
        (base, shape) => bail!(
            InvalidArgument,
            "the trained rows of shape {shape:?}, or their trainable_token_indices, do not fit the base's {base:?}"
        ),
    };
    let (mut parts, mut next) = (Vec::new(), 0);
    for (index, row) in indices.iter().copied().zip(0..).collect::<BTreeMap<usize, usize>>() {
        parts.extend([matrix.narrow(0, next..index)?, values.narrow(0, row..row + 1)?]);
        next = index + 1;
    }
    parts.push(matrix.narrow(0, next..len)?);
    View::concat(&parts, 0)
}
