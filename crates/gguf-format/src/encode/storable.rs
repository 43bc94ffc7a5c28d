//! The numbers that a block can store as a scale or an offset.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::lanes::{half_spacing, reciprocal, rounded, to_half};

pub(super) trait Storable<S: Simd> {
    fn nearest(&self, x: f32x8<S>) -> f32x8<S>;
}

/// Any finite half.
pub(super) struct Halves;

impl<S: Simd> Storable<S> for Halves {
    #[inline(always)]
    fn nearest(&self, x: f32x8<S>) -> f32x8<S> {
        to_half(x).0
    }
}

/// A half that groups share, times an integer factor.
pub(super) struct Multiples<S: Simd> {
    pub(super) unit: f32x8<S>,
    inverse: f32x8<S>,
    factors: [f32; 2],
}

impl<S: Simd> Multiples<S> {
    /// Takes the first half from `unit` on, away from zero. Rounding it down would cut off the largest group,
    /// and by much among the subnormal halves.
    #[inline(always)]
    pub(super) fn new(simd: S, unit: f32, factors: [f32; 2]) -> Self {
        let unit = f32x8::splat(simd, unit);
        let unit = to_half(unit + (half_spacing(unit) * 0.49).copysign(unit)).0;
        Self { unit, inverse: reciprocal(unit), factors }
    }

    /// The factor of the multiple that is nearest to `x`.
    #[inline(always)]
    pub(super) fn factor(&self, x: f32x8<S>) -> f32x8<S> {
        rounded(x * self.inverse, self.factors)
    }

    /// The nearest unit of which `x` is a multiple. It stays if `x` has the factor 0.
    #[inline(always)]
    pub(super) fn through(&self, x: f32x8<S>) -> f32x8<S> {
        let factor = self.factor(x);
        factor.simd_gt(0.0).select(x * reciprocal(factor), self.unit)
    }
}

impl<S: Simd> Storable<S> for Multiples<S> {
    #[inline(always)]
    fn nearest(&self, x: f32x8<S>) -> f32x8<S> {
        self.factor(x) * self.unit
    }
}
