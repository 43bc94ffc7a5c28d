//! The floats that quantizing leaves as floats. They are held to be finite too, or the model would not run.

use std::ops::Range;

use super::not_finite;
use crate::kernels::Caster;
use crate::kernels::quantize::raise_peaks;
use crate::source::Fetched;
use crate::view::{Identity, Recipe, Tag, View, Visit};
use crate::{DType, Result};

/// Values that are widened at a time.
const RUN: usize = 2048;

struct Finite {
    input: View,
    widener: Caster,
}

impl Recipe for Finite {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.input.fill(window, fetched, out)?;
        let (dtype, mut wide, mut peak) = (self.input.dtype(), [0f32; RUN], [0f32]);
        for run in out.chunks(RUN * dtype.size()) {
            let wide = &mut wide[..run.len() / dtype.size()];
            self.widener.run(run, bytemuck::cast_slice_mut(wide));
            raise_peaks(wide, wide.len(), &mut peak);
        }
        if peak[0].is_finite() {
            return Ok(());
        }
        let refusal = not_finite(window, &self.input.read_as::<f32>(window, fetched)?);
        refusal.map_or(Ok(()), |refusal| Err(refusal.at(format_args!("as {dtype}"))))
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.input.inputs(window, visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(window, wanted)
    }

    fn identify(&self, identity: &mut Identity) {
        identity.push(Tag::Finite as u64);
        self.input.identify(identity);
    }
}

impl View {
    /// The same floats of 16 or 32 bits, of which reading a NaN or an infinity fails. Any other view stays as it is.
    pub(crate) fn finite(&self) -> Result<Self> {
        let (dtype, input) = (self.dtype(), self.clone());
        let is_checked =
            matches!(dtype, DType::Float16 | DType::BFloat16 | DType::Float32) && self.has_data();
        match Caster::new(dtype, DType::Float32).filter(|_| is_checked) {
            Some(widener) => Self::computed(dtype, self.shape(), Finite { input, widener }),
            None => Ok(input),
        }
    }
}
