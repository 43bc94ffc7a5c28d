//! A matrix as codes and scales, which are tensors of their own.

use std::ops::Range;
use std::sync::Arc;

use super::kept_scales::{KeptScales, ScaleBudget};
use super::{Encode, GlobalScale, Meter, Product, Units, copy_overlap, not_finite};
use crate::error::{bail, error};
use crate::kernels::quantize::{Levels, Scaling, pack_nibbles, raise_peaks, repeat};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::view::window::{self, Window};
use crate::view::{Recipe, View, Visit, WHOLE};
use crate::{DType, Result};

/// A row that shares one scale is held whole.
const LONGEST_GROUP: usize = 1 << 20;
/// Values that scales read at a time, if they were not kept.
const VALUES_IN_READ: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ScaledForm {
    pub(crate) name: &'static str,
    pub(crate) levels: Levels,
    pub(crate) scaling: Scaling,
    /// The rows and the columns that share a scale. The latter may be [`WHOLE`].
    pub(crate) group: [usize; 2],
    /// The type that the codes are packed into.
    pub(crate) dtype: DType,
}

pub(crate) struct ScaledParts {
    pub(crate) codes: View,
    pub(crate) scales: View,
    pub(crate) global_scale: Option<View>,
}

/// What the codes and the scales of one matrix share.
struct Layer {
    form: ScaledForm,
    units: Units,
    /// That of the weights, in which the arithmetic is done.
    dtype: DType,
    global_scale: Option<Arc<GlobalScale>>,
    kept: KeptScales,
}

impl ScaledForm {
    /// The type that weights of `dtype` are quantized in.
    pub(crate) fn computes_in(dtype: DType) -> DType {
        if dtype.size() == 2 { dtype } else { DType::Float32 }
    }

    pub(crate) fn apply(
        self,
        weights: &View,
        global_scale: Option<Arc<GlobalScale>>,
        budget: &ScaleBudget,
    ) -> Result<ScaledParts> {
        let (&[rows, columns], 1.., [height, width]) = (weights.shape(), weights.len(), self.group) else {
            bail!(InvalidArgument, "{} needs a matrix, not the shape {:?}", self.name, weights.shape());
        };
        let width = if width == WHOLE { columns } else { width };
        if height == 1 && !columns.is_multiple_of(width) {
            bail!(
                InvalidArgument,
                "its rows of {columns} are no multiple of {}'s groups of {width}",
                self.name
            );
        }
        if width > LONGEST_GROUP {
            bail!(
                Unsupported,
                "its rows of {columns} are longer than the {LONGEST_GROUP} that can share a scale"
            );
        }
        weights.require_addressable()?;
        let (dtype, grid) =
            (Self::computes_in(weights.dtype), [rows.div_ceil(height), columns.div_ceil(width)]);
        let scale_type = self.scaling.dtype(dtype);
        let layer = Arc::new(Layer {
            form: self,
            units: Units { values: weights.cast(DType::Float32)?, size: [height, width][..].into() },
            dtype,
            global_scale: global_scale.clone(),
            kept: KeptScales::new(grid, scale_type.size(), budget),
        });
        let scales = View::computed(scale_type, &grid, Scales(layer.clone()))?;
        let per_element = 8 * self.dtype.size() / self.levels.bits();
        let byte_len = weights.len() / per_element * self.dtype.size() + scales.byte_len();
        let (unit, shape) = ((&[height, width][..], width / per_element), [rows, columns / per_element]);
        Ok(ScaledParts {
            codes: weights.encoded(
                unit,
                (self.dtype, &shape),
                layer,
                Meter::new(self.name, weights.len(), byte_len),
            )?,
            scales,
            global_scale: global_scale
                .map(|scale| View::computed(DType::Float32, &[1], scale))
                .transpose()?,
        })
    }
}

/// The scales of some units.
struct Found {
    units: Window,
    divisors: Vec<f32>,
    stored: Vec<u8>,
}

impl Layer {
    fn scale_size(&self) -> usize {
        self.form.scaling.dtype(self.dtype).size()
    }

    /// Cuts the values at `place` into runs whose groups follow each other. Gives the length of a run, and the
    /// position of each one's first scale. Groups of one row never end short, so all of those are one run.
    fn runs(&self, place: &[Range<usize>]) -> (usize, impl Iterator<Item = usize> + use<>) {
        let (height, across) = (self.units.size[0], place[1].len().div_ceil(self.units.size[1]));
        let len = if height == 1 { window::count(place) } else { place[1].len() };
        (len, (0..).map(move |row: usize| row / height * across))
    }

    fn scales(&self, place: &[Range<usize>], values: &[f32]) -> Result<Found> {
        let sized = place.iter().zip(&self.units.size);
        let units: Window =
            sized.map(|(range, &size)| range.start / size..range.end.div_ceil(size)).collect();
        let ((len, firsts), width) = (self.runs(place), self.units.size[1]);
        let mut divisors = vec![0.0; window::count(&units)];
        for (values, first) in values.chunks(len).zip(firsts) {
            raise_peaks(values, width, &mut divisors[first..][..len.div_ceil(width)]);
        }
        if !divisors.iter().fold(true, |all, peak| all & peak.is_finite()) {
            return Err(not_finite(place, values).unwrap_or_else(|| error!(Malformed, "it is not finite")));
        }
        let global = self.global_scale.as_ref().map_or(Ok(1.0), |scale| scale.get())?;
        let mut stored = vec![0; divisors.len() * self.scale_size()];
        self.form.scaling.apply(self.form.levels, self.dtype, global, &mut divisors, &mut stored);
        Ok(Found { units, divisors, stored })
    }
}

impl Encode for Arc<Layer> {
    fn encode(
        &self,
        place: &[Range<usize>],
        values: &[f32],
        restored: &mut [f32],
        out: &mut [u8],
    ) -> Result<()> {
        let Found { units, divisors, stored } = self.scales(place, values)?;
        self.kept.put(&units, &stored);
        let ((len, firsts), width) = (self.runs(place), self.units.size[1]);
        for (restored, first) in restored.chunks_mut(len).zip(firsts) {
            repeat(&divisors[first..][..len.div_ceil(width)], width, restored);
        }
        // The global scale is `float32`, and widens the quotients.
        let precision = if self.global_scale.is_some() { DType::Float32 } else { self.dtype };
        let levels = self.form.levels;
        if levels.bits() == 8 {
            levels.encode(precision, values, restored, out);
            return Ok(());
        }
        const RUN: usize = 2048;
        let mut codes = [0; RUN];
        for ((values, restored), out) in
            values.chunks(RUN).zip(restored.chunks_mut(RUN)).zip(out.chunks_mut(RUN / 2))
        {
            levels.encode(precision, values, restored, &mut codes);
            pack_nibbles(&codes, out);
        }
        Ok(())
    }
}

struct Scales(Arc<Layer>);

impl Recipe for Scales {
    fn fill(&self, window: &[Range<usize>], _: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let Self(layer) = self;
        let (most, size) = (VALUES_IN_READ / layer.units.size.iter().product::<usize>(), layer.scale_size());
        let mut buffer = Vec::new();
        for piece in window::blocks(window, most.max(1)) {
            let mut stored = vec![0; window::count(&piece) * size];
            if !layer.kept.take(&piece, &mut stored) {
                let place = layer.units.values_of(&piece);
                if buffer.len() < window::count(&place) {
                    buffer = zeroed_vec(window::count(&place))?;
                }
                stored =
                    layer.scales(&place, layer.units.read(&place, &Fetched::default(), &mut buffer)?)?.stored;
            }
            copy_overlap(&piece, &stored, window, out, size);
        }
        Ok(())
    }

    /// Scales that follow their codes need nothing. The others read for themselves, a little at a time.
    fn inputs(&self, _: &[Range<usize>], _: &mut Visit<'_>) -> Result<()> {
        Ok(())
    }

    fn product(&self) -> Option<Product<'_>> {
        Some(Product::Scales)
    }
}
