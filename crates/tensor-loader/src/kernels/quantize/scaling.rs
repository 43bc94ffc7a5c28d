//! From the largest magnitude of a group to its scale. Each intermediate result is rounded to the type of the
//! weights, since compressed-tensors computes in that.

use super::{EXPONENT, Levels};
use crate::DType;
use crate::kernels::{Caster, divide, update};

/// What kind of number a scale is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scaling {
    /// One of the weights' type.
    Plain,
    /// An 8-bit float, which a global scale divides.
    TwoLevel,
    /// A power of two.
    Exponent,
}

fn cast(from: DType, to: DType, source: &[u8], out: &mut [u8]) {
    Caster::new(from, to).expect("floats can be cast to floats").run(source, out);
}

fn round_to(dtype: DType, values: &mut [u8]) {
    if dtype == DType::Float32 {
        return;
    }
    let mut narrow = [0; 1024];
    for values in values.chunks_mut(2 * narrow.len()) {
        let narrow = &mut narrow[..values.len() / 4 * dtype.size()];
        cast(DType::Float32, dtype, values, narrow);
        cast(dtype, DType::Float32, narrow, values);
    }
}

fn smallest_normal(dtype: DType) -> f32 {
    if dtype == DType::Float16 { half::f16::MIN_POSITIVE.into() } else { f32::MIN_POSITIVE }
}

fn epsilon(dtype: DType) -> f32 {
    match dtype {
        DType::Float16 => half::f16::EPSILON.into(),
        DType::BFloat16 => half::bf16::EPSILON.into(),
        _ => f32::EPSILON,
    }
}

impl Scaling {
    /// The type of the stored scales, for weights of type `weights`.
    pub(crate) fn dtype(self, weights: DType) -> DType {
        match self {
            Self::Plain => weights,
            Self::TwoLevel => DType::Float8E4M3Fn,
            Self::Exponent => DType::UInt8,
        }
    }

    /// What brings the largest scale of a matrix with this `peak` to the top of the 8-bit floats.
    pub(crate) fn global_scale(weights: DType, peak: f32) -> f32 {
        let rounded = |value: f32| {
            let mut bytes = value.to_le_bytes();
            round_to(weights, &mut bytes);
            f32::from_le_bytes(bytes)
        };
        let top = Levels::E4M3.half_range() * Levels::E2M1.half_range();
        let scale = rounded(top * rounded(1.0 / peak.max(smallest_normal(weights))));
        if scale.is_finite() { scale } else { 1.0 }
    }

    /// Replaces each of `peaks` with what its group is divided by, and writes the scales as they are `stored`.
    pub(crate) fn apply(
        self,
        levels: Levels,
        weights: DType,
        global: f32,
        peaks: &mut [f32],
        stored: &mut [u8],
    ) {
        let scales: &mut [u8] = bytemuck::cast_slice_mut(peaks);
        let replace_zeros = |scales: &mut [u8], other: f32| {
            update(scales, move |scale: f32| if scale == 0.0 { other } else { scale })
        };
        if self == Self::Exponent {
            // A subnormal peak rounds up to the smallest normal number, or else down to zero.
            let normal = smallest_normal(weights);
            update(scales, move |peak: f32| {
                let power = (peak.max(normal).to_bits() + (1 << 21)) & EXPONENT;
                let exponent = if peak < 0.75 * normal { 0 } else { power.saturating_sub(2 << 23) };
                f32::from_bits(exponent.max(1 << 22))
            });
            round_to(weights, scales);
            replace_zeros(scales, 1.0);
            return cast(DType::Float32, DType::Float8E8M0Fnu, scales, stored);
        }
        divide(scales, levels.half_range());
        round_to(weights, scales);
        if self == Self::Plain {
            replace_zeros(scales, epsilon(weights));
            return cast(DType::Float32, weights, scales, stored);
        }
        update(scales, move |scale: f32| scale * global);
        round_to(DType::Float8E4M3Fn, scales);
        replace_zeros(scales, 0.125);
        cast(DType::Float32, DType::Float8E4M3Fn, scales, stored);
        divide(scales, global);
    }
}
