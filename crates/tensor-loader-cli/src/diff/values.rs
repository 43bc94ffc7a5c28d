//! Compares the elements of two tensors of one shape.

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::{DType, Tensor};

use crate::elements::{Block, Number, pieces};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tolerance {
    pub(super) absolute: f64,
    pub(super) relative: f64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Difference {
    pub(super) compared: u64,
    /// Elements beyond the tolerance.
    pub(super) differing: u64,
    pub(super) max_absolute: f64,
    pub(super) max_relative: f64,
}

impl Difference {
    pub(super) fn between(
        a: &Tensor,
        b: &Tensor,
        tolerance: Tolerance,
        progress: &ProgressBar,
    ) -> Result<Self> {
        let mut difference = Self { compared: a.len() as u64, ..Self::default() };
        for (a, b) in pieces(a).zip(pieces(b)) {
            let (a, b) = (a?, b?);
            let (bytes_a, bytes_b) = (a.bytes()?, b.bytes()?);
            let blocks = Block::split(a.dtype(), &bytes_a).zip(Block::split(b.dtype(), &bytes_b));
            // Broadcast tensors repeat one block, however small their files are.
            let mut previous = None;
            for pair in blocks.filter(|(a, b)| a != b) {
                let found = match previous {
                    Some((repeated, found)) if repeated == pair => found,
                    _ => Self::of_blocks(pair.0, pair.1, tolerance)?,
                };
                difference.add(found);
                previous = Some((pair, found));
            }
            progress.inc(bytes_a.len() as u64);
        }
        Ok(difference)
    }

    pub(super) fn add(&mut self, more: Self) {
        self.compared += more.compared;
        self.differing += more.differing;
        self.max_absolute = self.max_absolute.max(more.max_absolute);
        self.max_relative = self.max_relative.max(more.max_relative);
    }

    fn of_blocks(a: Block<'_>, b: Block<'_>, tolerance: Tolerance) -> Result<Self> {
        let fits_f64 = |dtype: DType| !dtype.is_complex() && (dtype.is_float() || dtype.size() <= 4);
        if fits_f64(a.dtype) && fits_f64(b.dtype) {
            let pairs = a.widen::<f64>()?.into_iter().zip(b.widen::<f64>()?);
            return Ok(Self::of_distances(pairs.map(|(a, b)| (real_distance(a, b), b.abs())), tolerance));
        }
        let pairs = a.numbers()?.into_iter().zip(b.numbers()?);
        Ok(Self::of_distances(pairs.map(|(a, b)| (distance(a, b), Number::magnitude(b.parts()))), tolerance))
    }

    /// Each distance comes with the magnitude of the value in B.
    fn of_distances(distances: impl Iterator<Item = (f64, f64)>, tolerance: Tolerance) -> Self {
        let mut difference = Self::default();
        for (distance, magnitude) in distances.filter(|&(distance, _)| distance > 0.0) {
            let is_close =
                distance.is_finite() && distance <= tolerance.absolute + tolerance.relative * magnitude;
            let relative = if distance.is_finite() { distance / magnitude } else { distance };
            difference.differing += u64::from(!is_close);
            if distance > difference.max_absolute {
                difference.max_absolute = distance;
            }
            if relative > difference.max_relative {
                difference.max_relative = relative;
            }
        }
        difference
    }
}

/// Zero between two NaNs, and infinite between a NaN and a number.
fn real_distance(a: f64, b: f64) -> f64 {
    match (a - b).abs() {
        distance if !distance.is_nan() => distance,
        _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        _ => f64::INFINITY,
    }
}

/// Whole numbers are subtracted as integers, since neighbours above 2^53 would round to one float.
fn distance(a: Number, b: Number) -> f64 {
    let whole = |number| match number {
        Number::Integer(value) => Some(value),
        Number::Real(value) | Number::Complex([value, 0.0]) if value.abs() < 1e30 && value.fract() == 0.0 => {
            Some(value as i128)
        }
        _ => None,
    };
    if let (Some(a), Some(b)) = (whole(a), whole(b)) {
        return a.abs_diff(b) as f64;
    }
    let (a, b) = (a.parts(), b.parts());
    Number::magnitude([real_distance(a[0], b[0]), real_distance(a[1], b[1])])
}
