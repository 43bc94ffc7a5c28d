//! Codes that are made from real values as they are read.

mod finite;
mod global_scale;
mod kept_scales;
mod meter;
mod scaled;

use std::ops::Range;

pub(crate) use self::global_scale::GlobalScale;
pub(crate) use self::kept_scales::ScaleBudget;
pub(crate) use self::meter::Meter;
pub(crate) use self::scaled::ScaledForm;
use super::cast::FUSED_BLOCK;
use super::window::{self, Window};
use super::{Dims, Elements, Recipe, View, Visit, row_major_strides};
use crate::error::error;
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::{DType, Error, Result};

/// What a view is to a quantizer.
#[derive(Clone, Copy)]
pub(crate) enum Product<'p> {
    Codes(&'p Meter),
    /// It comes about as the codes before it are read, and is cheap only soon after them.
    Scales,
}

/// Encodes whole units, which are the values that share a scale.
pub(crate) trait Encode: Send + Sync + 'static {
    /// `values` lie at `place`, within one matrix. Fills `out` with their codes, and `restored` with what those stand
    /// for.
    fn encode(
        &self,
        place: &[Range<usize>],
        values: &[f32],
        restored: &mut [f32],
        out: &mut [u8],
    ) -> Result<()>;
}

/// Cuts `float32` values into units. The last one along an axis may be short.
#[derive(Clone)]
struct Units {
    values: View,
    /// The length of a unit along each axis.
    size: Dims,
}

impl Units {
    fn values_of(&self, units: &[Range<usize>]) -> Window {
        let axes = units.iter().zip(&self.size).zip(self.values.shape());
        axes.map(|((units, size), &len)| units.start * size..len.min(units.end * size)).collect()
    }

    /// Cuts `units` into pieces that stay in the cache. Gives the number of values in the largest too.
    fn pieces(&self, units: &[Range<usize>]) -> (impl Iterator<Item = Window> + use<>, usize) {
        let wanted = self.values.block_len(&self.values_of(units), FUSED_BLOCK);
        let matrix = window::count(&units[units.len().saturating_sub(2)..]);
        let most = (wanted / self.size.iter().product::<usize>()).clamp(1, matrix);
        let largest =
            window::blocks(units, most).next().map_or(0, |first| window::count(&self.values_of(&first)));
        (window::blocks(units, most), largest)
    }

    fn read<'b>(
        &self,
        place: &[Range<usize>],
        fetched: &Fetched<'_>,
        buffer: &'b mut [f32],
    ) -> Result<&'b [f32]> {
        let values = &mut buffer[..window::count(place)];
        self.values.fill(place, fetched, bytemuck::cast_slice_mut(values))?;
        Ok(values)
    }
}

/// Names the first of `values` that is no finite number. They lie at `place`.
fn not_finite(place: &[Range<usize>], values: &[f32]) -> Option<Error> {
    let at = values.iter().position(|value| !value.is_finite())?;
    let strides = row_major_strides(&window::shape(place));
    let index: Vec<_> =
        place.iter().zip(strides).map(|(range, stride)| range.start + at / stride % range.len()).collect();
    Some(error!(Malformed, "its value at {index:?} is {}, which cannot be quantized", values[at]))
}

struct Encoded<E> {
    units: Units,
    /// The elements of the codes that one row of a whole unit takes.
    unit_width: usize,
    shape: Dims,
    element_size: usize,
    encoder: E,
    meter: Meter,
}

impl<E> Encoded<E> {
    /// The length of a unit's codes along `axis`.
    fn step(&self, axis: usize) -> usize {
        if axis + 1 == self.shape.len() { self.unit_width } else { self.units.size[axis] }
    }

    fn units_of(&self, codes: &[Range<usize>]) -> Window {
        let axes = codes.iter().enumerate();
        axes.map(|(axis, codes)| codes.start / self.step(axis)..codes.end.div_ceil(self.step(axis))).collect()
    }

    fn codes_of(&self, units: &[Range<usize>]) -> Window {
        let codes = |(axis, units): (usize, &Range<usize>)| {
            units.start * self.step(axis)..self.shape[axis].min(units.end * self.step(axis))
        };
        units.iter().enumerate().map(codes).collect()
    }
}

/// Copies the elements of `size` bytes that two windows have in common.
fn copy_overlap(from: &[Range<usize>], source: &[u8], to: &[Range<usize>], out: &mut [u8], size: usize) {
    let common: Window = from.iter().zip(to).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect();
    let Some((row, outer)) = common.split_last() else { return };
    let starts = |frame: &[Range<usize>]| {
        let firsts: Window = outer.iter().cloned().chain(std::iter::once(row.start..row.start + 1)).collect();
        window::positions(&window::relative(&firsts, frame), &row_major_strides(&window::shape(frame)))
    };
    for (from, to) in starts(from).zip(starts(to)) {
        out[to * size..][..row.len() * size].copy_from_slice(&source[from * size..][..row.len() * size]);
    }
}

impl<E: Encode> Recipe for Encoded<E> {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let (pieces, largest) = self.units.pieces(&self.units_of(window));
        let (mut buffer, mut codes, mut sums) = (zeroed_vec(2 * largest)?, Vec::new(), [0.0; 2]);
        let (buffer, restored) = buffer.split_at_mut(largest);
        for piece in pieces {
            let (place, held) = (self.units.values_of(&piece), self.codes_of(&piece));
            let values = self.units.read(&place, fetched, buffer)?;
            let restored = &mut restored[..values.len()];
            codes.resize(window::count(&held) * self.element_size, 0);
            let encoded = self.encoder.encode(&place, values, restored, &mut codes);
            encoded.map_err(|error| not_finite(&place, values).unwrap_or(error))?;
            let [error, energy] = crate::kernels::quantize::squared_error(values, restored);
            sums = [sums[0] + error, sums[1] + energy];
            copy_overlap(&held, &codes, window, out, self.element_size);
        }
        self.meter.add(sums, window::count(&self.units.values_of(&self.units_of(window))));
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.units.values.inputs(&self.units.values_of(&self.units_of(window)), visit)
    }

    /// Whole rows of units, so that none is encoded twice.
    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        let (values, last) = (self.units.values_of(&self.units_of(window)), window.len() - 1);
        let (row, height) =
            (window[last].len().max(1), last.checked_sub(1).map_or(1, |axis| self.step(axis)));
        if height == 1 && wanted < row {
            return wanted.next_multiple_of(self.unit_width);
        }
        let columns = values[last].len().max(1);
        let rows = self.units.values.block_len(&values, (wanted / row).saturating_mul(columns)) / columns;
        (rows / height).max(1).saturating_mul(height * row)
    }

    fn product(&self) -> Option<Product<'_>> {
        Some(Product::Codes(&self.meter))
    }
}

impl View {
    /// Its floats as codes of `dtype` and `shape`. Each row of a `unit` of them takes `unit_width` elements.
    pub(crate) fn encoded(
        &self,
        (unit, unit_width): (&[usize], usize),
        (dtype, shape): (DType, &[usize]),
        encoder: impl Encode,
        meter: Meter,
    ) -> Result<Self> {
        self.require_data()?;
        let units = Units { values: self.cast(DType::Float32)?, size: unit.into() };
        let recipe =
            Encoded { units, unit_width, shape: shape.into(), element_size: dtype.size(), encoder, meter };
        Self::computed(dtype, shape, recipe)
    }

    pub(crate) fn product(&self) -> Option<Product<'_>> {
        if let Elements::Computed(recipe) = &self.elements { recipe.product() } else { None }
    }

    pub(crate) fn meter(&self) -> Option<&Meter> {
        if let Some(Product::Codes(meter)) = self.product() { Some(meter) } else { None }
    }
}
