//! `(code - zero) * scale` with a scale for each box of values, as the graph of a model describes it.

use std::ops::Range;

use super::{Linear, Quantization};
use crate::error::bail;
use crate::kernels::Order;
use crate::view::{Dims, Grouped, View, WHOLE};
use crate::{DType, Result};

#[derive(Clone)]
pub(crate) struct Boxes {
    pub(crate) scheme: &'static str,
    pub(crate) bits: usize,
    /// The length of a box along each axis of the unpacked codes.
    pub(crate) group: Dims,
    /// With an element for each box, in any shape.
    pub(crate) scale: View,
    /// The same, or one for all.
    pub(crate) zero: View,
    pub(crate) rows: Option<PackedRows>,
}

/// The codes are bytes, with each row packed on its own. So are zero points of that type, if there are several.
#[derive(Clone)]
pub(crate) struct PackedRows {
    pub(crate) value_shape: Dims,
    /// The values are the transpose of the unpacked codes.
    pub(crate) is_transposed: bool,
    /// The box of each position in a row, in place of runs.
    pub(crate) index: Option<View>,
}

/// `part` in the shape `grid`, whatever shape it is stored in.
fn in_grid(part: &View, what: &str, grid: &[usize]) -> Result<View> {
    let is_other_grid = part.shape().len() == grid.len() && part.shape() != grid;
    match part.reshape(grid) {
        Ok(part) if !is_other_grid || grid.iter().filter(|&&len| len != 1).count() < 2 => Ok(part),
        _ => bail!(Malformed, "it needs {what} of shape {grid:?}, not {:?}", part.shape()),
    }
}

impl Boxes {
    /// Holds the parts against `codes`. Scales along at most one axis become [`Linear`], which follows more steps.
    pub(crate) fn checked(mut self, codes: &View) -> Result<Quantization> {
        if !self.scale.dtype().is_float() || self.scale.dtype() == DType::Float4E2M1FnX2 {
            bail!(Unsupported, "scales of {} are not supported", self.scale.dtype());
        }
        if self.rows.is_none() {
            if codes.dtype() == DType::Float4E2M1FnX2 {
                bail!(Unsupported, "codes of {} are not supported", codes.dtype());
            }
            let grid = Grouped::grid(codes.shape(), &self.group);
            self.scale = in_grid(&self.scale, "scales", &grid)?;
            self.zero = match self.zero.as_stored().filter(|_| self.zero.len() == 1) {
                Some(one) => View::stored(self.zero.dtype(), &grid, &vec![0; grid.len()], one.clone())?,
                None => in_grid(&self.zero, "zero points", &grid)?,
            };
        }
        self.apply(codes)?;
        let mut cut = self.group.iter().enumerate().filter(|(_, len)| **len != WHOLE);
        let axis = match (cut.next(), cut.next(), &self.rows) {
            (None, _, None) => None,
            (Some((axis, 1)), None, None) => Some(axis),
            _ => return Ok(Quantization::Boxes(Box::new(self))),
        };
        let flat = |part: &View| part.reshape(&[part.len()]);
        let (scale, zero) = (flat(&self.scale)?, Some(flat(&self.zero)?));
        Ok(Quantization::Linear(Linear { scheme: self.scheme, axis, scale, zero }))
    }

    /// The length of a box along each axis of the values.
    pub(super) fn value_group(&self) -> Dims {
        let is_transposed = self.rows.as_ref().is_some_and(|rows| rows.is_transposed);
        if is_transposed { self.group.iter().rev().copied().collect() } else { self.group.clone() }
    }

    pub(super) fn narrow(&self, axis: usize, range: &Range<usize>) -> Result<Self> {
        let len = match self.group.get(axis).filter(|_| self.rows.is_none()) {
            Some(&WHOLE) => return Ok(self.clone()),
            Some(&len) if range.start.is_multiple_of(len) => len,
            _ => bail!(
                Unsupported,
                "dequantize these codes before narrowing them, which would cut their blocks"
            ),
        };
        let part = |whole: &View| whole.narrow(axis, range.start / len..range.end.div_ceil(len));
        Ok(Self { scale: part(&self.scale)?, zero: part(&self.zero)?, ..self.clone() })
    }

    pub(super) fn apply(&self, codes: &View) -> Result<View> {
        let Some(PackedRows { value_shape, is_transposed, index }) = &self.rows else {
            return Grouped::new(codes.clone(), self.scale.clone(), &self.group)
                .zero(Some(self.zero.clone()))
                .finish();
        };
        let mut shape = value_shape.clone();
        if *is_transposed {
            shape.reverse();
        }
        let grid = Grouped::grid(&shape, &self.group);
        let zero = match (self.zero.dtype(), self.zero.len()) {
            (DType::UInt8, _) => self.unpacked(&self.zero, &grid, 1)?,
            (_, 1) => self.zero.clone(),
            _ => in_grid(&self.zero, "zero points", &grid)?,
        };
        let codes = self.unpacked(codes, &shape, self.group.last().copied().unwrap_or(1))?;
        let scaled = Grouped::new(codes, in_grid(&self.scale, "scales", &grid)?, &self.group);
        // An index may be padded as the rows are.
        let index = index.as_ref().map(|index| index.narrow(0, 0..shape[shape.len() - 1])).transpose()?;
        let values = scaled.zero(Some(zero)).index(index).finish()?;
        if *is_transposed { values.permute(&[1, 0]) } else { Ok(values) }
    }

    /// The numbers of `shape` in `bytes`, whose rows are padded to whole bytes or to a multiple of `block` numbers.
    fn unpacked(&self, bytes: &View, shape: &[usize], block: usize) -> Result<View> {
        let padded = shape.split_last().into_iter().flat_map(|(&len, rows)| {
            let lens = [Some(len), len.checked_next_multiple_of(block)].into_iter().flatten();
            lens.map(move |padded| (len, [rows, &[padded.div_ceil(8 / self.bits)]].concat()))
        });
        match padded.filter_map(|(len, rows)| Some((len, bytes.reshape(&rows).ok()?))).next() {
            Some((len, rows)) => rows.unpack(shape.len() - 1, len, self.bits, Order::Rising),
            None => bail!(Malformed, "bytes of shape {:?} do not pack the shape {shape:?}", bytes.shape()),
        }
    }
}
