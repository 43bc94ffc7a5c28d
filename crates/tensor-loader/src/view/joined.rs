//! Views side by side.

use super::{Dims, Piece, View};
use crate::Result;
use crate::error::{bail, error};

impl View {
    /// Joins views that agree in their type and in every axis but `axis`.
    pub(crate) fn concat(parts: &[Self], axis: usize) -> Result<Self> {
        let Some(first) = parts.first() else { bail!(InvalidArgument, "there is nothing to join") };
        if axis >= first.shape().len() {
            bail!(InvalidArgument, "there is no axis {axis} in shape {:?}", first.shape());
        }
        let (mut shape, mut end) = (Dims::from(first.shape()), 0usize);
        let mut pieces = Vec::with_capacity(parts.len());
        for (number, part) in parts.iter().enumerate() {
            shape[axis] = part.shape().get(axis).copied().unwrap_or_default();
            if part.dtype != first.dtype {
                bail!(WrongType, "part {number} is {}, but the first is {}", part.dtype, first.dtype);
            }
            if part.shape() != &*shape {
                let (its, firsts) = (part.shape(), first.shape());
                bail!(
                    InvalidArgument,
                    "part {number} has shape {its:?}, which does not fit the first's {firsts:?}"
                );
            }
            let mut bounds = part.whole();
            let next = end.checked_add(shape[axis]);
            bounds[axis] = end..next.ok_or_else(|| error!(InvalidArgument, "the joined length overflows"))?;
            end = bounds[axis].end;
            pieces.push(Piece::new(bounds, part.clone()));
        }
        shape[axis] = end;
        if !parts.iter().all(Self::has_data) {
            return Self::absent(first.dtype, &shape);
        }
        match first.as_stored() {
            Some(stored) if parts.is_sorted_by(|a, b| a.runs_on_into(b, axis)) => {
                Self::stored(first.dtype, &shape, first.strides(), stored.clone())
            }
            _ => Self::of_pieces(first.dtype, &shape, pieces),
        }
    }

    /// Joins views of one type and shape along a new axis.
    pub(crate) fn stack(parts: &[Self], axis: usize) -> Result<Self> {
        let with_axis = |part: &Self| match part.shape().split_at_checked(axis) {
            Some((before, after)) => part.reshape(&[before, &[1], after].concat()),
            None => bail!(InvalidArgument, "axis {axis} cannot be added to shape {:?}", part.shape()),
        };
        Self::concat(&parts.iter().map(with_axis).collect::<Result<Vec<_>>>()?, axis)
    }

    /// Whether `next` lies in the storage where this view's strides would lead along `axis`.
    fn runs_on_into(&self, next: &Self, axis: usize) -> bool {
        let (Some(ours), Some(theirs)) = (self.as_stored(), next.as_stored()) else { return false };
        let step = (self.shape()[axis] as u64).checked_mul(self.strides()[axis] as u64);
        let end = step.and_then(|step| step.checked_mul(self.dtype.size() as u64)?.checked_add(ours.offset));
        self.len() > 0
            && self.strides() == next.strides()
            && (ours.storage.id(), ours.part, ours.encoding)
                == (theirs.storage.id(), theirs.part, theirs.encoding)
            && end == Some(theirs.offset)
    }
}
