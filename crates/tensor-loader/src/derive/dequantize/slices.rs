//! Cuts the stored parts of a layer, so that they are those of a smaller one.

use std::ops::Range;

use super::QuantizedLayer;
use super::form::{Arrangement, Form, Role};
use crate::error::bail;
use crate::source::Fetched;
use crate::view::{Dims, View, WHOLE};
use crate::{Result, Tensor};

/// The values to keep, along an axis as the quantizer saw it.
struct Cut<'c> {
    form: &'c Form,
    shape: Dims,
    axis: usize,
    range: Range<usize>,
}

/// `range` lies within the layer.
pub(super) fn parts(layer: &QuantizedLayer, mut axis: usize, range: Range<usize>) -> Result<Vec<Tensor>> {
    let (form, mut shape) = (&layer.form, Dims::from(layer.shape()));
    if form.arrangement == Arrangement::Other {
        bail!(Unsupported, "a slice of this {} cannot stay packed; narrow its values", form.scheme);
    }
    if form.is_transposed {
        shape.reverse();
        axis = 1 - axis;
    }
    let cut = Cut { form, shape, axis, range };
    let groups = cut.groups()?;
    let narrow = |(part, &role): (&Tensor, &Role)| {
        let (view, is_of_inputs) = (part.view(), axis + 1 == cut.shape.len());
        let narrowed = match (role, &groups, form.arrangement) {
            (Role::Codes, ..) => cut.items(view, cut.shape[axis], &cut.range)?,
            (Role::Scales | Role::ZeroPoints, Some(groups), Arrangement::PaddedRows(words))
                if is_of_inputs =>
            {
                cut.padded(part, role, groups, words)?
            }
            (Role::Scales | Role::ZeroPoints | Role::Biases, Some(groups), _) if view.len() > 1 => {
                cut.items(view, cut.shape[axis].div_ceil(form.group[axis]), groups)?
            }
            // An index in order counts from 0 again, as its start does.
            (Role::GroupIndex, ..) if is_of_inputs && view.len() > 0 => {
                view.narrow(0, if form.is_scattered { cut.range.clone() } else { 0..cut.range.len() })?
            }
            (Role::Shape, ..) => {
                let mut shape: Vec<_> = cut.shape.iter().map(|&len| len as i64).collect();
                shape[axis] = cut.range.len() as i64;
                View::of_values(part.context(), shape)?.cast(view.dtype())?
            }
            _ => view.clone(),
        };
        Ok(part.with_view(part.name(), narrowed))
    };
    layer.stored().iter().zip(&layer.roles).map(narrow).collect()
}

impl Cut<'_> {
    /// Those that are kept. `None` if any value may need any of them.
    fn groups(&self) -> Result<Option<Range<usize>>> {
        let (size, Range { start, end }) = (self.form.group[self.axis], self.range.clone());
        if size == WHOLE || (self.form.is_scattered && self.axis + 1 == self.shape.len()) {
            return Ok(None);
        }
        if !start.is_multiple_of(size) || (!end.is_multiple_of(size) && end != self.shape[self.axis]) {
            bail!(InvalidArgument, "the values {:?} cut a group of {size}", self.range);
        }
        Ok(Some(start / size..end.div_ceil(size)))
    }

    /// The `kept` ones of the `count` items that `part` has along the axis, one in each element or packed.
    fn items(&self, part: &View, count: usize, kept: &Range<usize>) -> Result<View> {
        let axis = match self.form.arrangement {
            Arrangement::Columns => 1 - self.axis,
            // ModelOpt follows each axis of its blocks with one of length 1.
            _ => self.axis * (part.shape().len() / self.shape.len()).max(1),
        };
        if part.shape().get(axis).is_none_or(|&len| len == count) {
            return part.narrow(axis, kept.clone());
        }
        let (bits, word) = (self.form.bits, 8 * part.dtype().size());
        let [start, end] = [kept.start, kept.end].map(|item| item.saturating_mul(bits));
        if !start.is_multiple_of(word) || (!end.is_multiple_of(word) && kept.end != count) {
            bail!(
                InvalidArgument,
                "the values {:?} cut a word of {word} bits, with fields of {bits}",
                self.range
            );
        }
        part.narrow(axis, start / word..end.div_ceil(word))
    }

    /// The scales or the zero points of `groups`, padded anew to a multiple of `words`.
    fn padded(&self, part: &Tensor, role: Role, groups: &Range<usize>, words: usize) -> Result<View> {
        let (view, rows, per_word) = (part.view(), self.shape[0], 32 / self.form.bits);
        let words = groups.len().div_ceil(per_word).next_multiple_of(words);
        if role == Role::Scales {
            let missing = words * per_word - groups.len();
            let padding = View::of_values(part.context(), vec![0u8; rows * missing])?;
            let padding = padding.cast(view.dtype())?.reshape(&[rows, missing])?;
            return View::concat(&[view.narrow(1, groups.clone())?, padding], 1);
        }
        let zeros = view.unpack(1, groups.end, self.form.bits, crate::kernels::Order::Rising)?;
        let zeros = zeros.bytes(&[0..rows, groups.clone()], &Fetched::default())?.into_owned();
        let mut packed = vec![0i32; rows * words];
        for (at, zero) in zeros.into_iter().enumerate() {
            let (row, group) = (at / groups.len(), at % groups.len());
            packed[row * words + group / per_word] |= i32::from(zero) << (group % per_word * self.form.bits);
        }
        View::of_values(part.context(), packed)?.reshape(&[rows, words])
    }
}
