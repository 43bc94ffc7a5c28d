//! Compares the elements of tensors of one shape.

use super::block::{Block, magnitude};
use super::floats::sum_of_squares;
use super::pieces::pieces;
use crate::{DType, Number, ReadOptions, Result, Tensor, check_expansion};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tolerance {
    pub(super) absolute: f64,
    pub(super) relative: f64,
}

/// How the values of two tensors differ, or those of two models. A NaN equals a NaN, and is infinitely far from
/// any number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Difference {
    /// The values on each side.
    pub compared: u64,
    /// Those that differ beyond the tolerance.
    pub differing: u64,
    /// Those that differ at all.
    pub unequal: u64,
    /// The greatest `|a - b|`.
    pub max_absolute: f64,
    /// The greatest `|a - b| / |b|`.
    pub max_relative: f64,
    squares: Squares,
}

/// Sums of squares, over the elements that are finite on both sides.
#[derive(Clone, Copy, Debug, Default)]
struct Squares {
    a: f64,
    b: f64,
    distance: f64,
}

/// The difference of each pair that is there. All pass through one stream, a piece of each side in turn.
pub(super) fn differences(
    pairs: &[Option<[Tensor; 2]>],
    tolerance: Tolerance,
    options: &ReadOptions,
) -> Result<Vec<Option<Difference>>> {
    // The limit also bounds the number of pieces.
    check_expansion(pairs.iter().flatten().flatten())?;
    let (mut in_turn, mut owners) = (Vec::new(), Vec::new());
    for (owner, pair) in pairs.iter().enumerate() {
        for (a, b) in pair.iter().flat_map(|[a, b]| pieces(a).zip(pieces(b))) {
            in_turn.extend([a?, b?]);
            owners.push(owner);
        }
    }
    let mut differences: Vec<_> =
        pairs.iter().map(|pair| pair.as_ref().map(|_| Difference::default())).collect();
    let (mut piece_of_a, mut previous) = (Vec::new(), Previous::default());
    options.clone().keep_order(true).stream(&in_turn, |chunk| {
        let (index, offset, bytes) = (chunk.index(), chunk.offset(), chunk.bytes());
        if index % 2 == 0 {
            piece_of_a.truncate(offset);
            piece_of_a.extend_from_slice(bytes);
            return Ok(());
        }
        let [a, b] = [index - 1, index].map(|index| in_turn[index].dtype());
        let bytes_of_a = &piece_of_a[offset / b.size() * a.size()..][..bytes.len() / b.size() * a.size()];
        for (a, b) in Block::split(a, bytes_of_a).zip(Block::split(b, bytes)) {
            let found = if a == b { Difference::of_twins(a) } else { previous.or_compare(a, b, tolerance) };
            differences[owners[index / 2]].get_or_insert_default().add(found);
        }
        Ok(())
    })?;
    Ok(differences)
}

/// The last blocks that differed. Broadcast tensors repeat one block, however small their files are.
#[derive(Default)]
struct Previous {
    bytes: [Vec<u8>; 2],
    found: Option<([DType; 2], Difference)>,
}

impl Previous {
    fn or_compare(&mut self, a: Block<'_>, b: Block<'_>, tolerance: Tolerance) -> Difference {
        let dtypes = [a.dtype, b.dtype];
        if let Some((_, found)) =
            self.found.filter(|(last, _)| *last == dtypes && self.bytes == [a.bytes, b.bytes])
        {
            return found;
        }
        a.bytes.clone_into(&mut self.bytes[0]);
        b.bytes.clone_into(&mut self.bytes[1]);
        self.found.insert((dtypes, Difference::of_blocks(a, b, tolerance))).1
    }
}

impl Difference {
    pub(super) fn add(&mut self, more: Self) {
        self.compared += more.compared;
        self.differing += more.differing;
        self.unequal += more.unequal;
        self.max_absolute = self.max_absolute.max(more.max_absolute);
        self.max_relative = self.max_relative.max(more.max_relative);
        self.squares.a += more.squares.a;
        self.squares.b += more.squares.b;
        self.squares.distance += more.squares.distance;
    }

    /// The Euclidean norm of `a - b` over that of `b`, where both are finite.
    pub fn relative_error(&self) -> f64 {
        let Squares { b, distance, .. } = self.squares;
        if distance == 0.0 { 0.0 } else { (distance / b).sqrt() }
    }

    /// Of the angle between the two sides. `None` if one is all zeros.
    pub fn cosine(&self) -> Option<f64> {
        // The law of cosines, in the form that is exact for equal sides.
        let (a, b) = (self.squares.a.sqrt(), self.squares.b.sqrt());
        let gap = (self.squares.distance - (a - b).powi(2)) / (2.0 * a * b);
        (a > 0.0 && b > 0.0).then(|| (1.0 - gap).clamp(-1.0, 1.0))
    }

    /// Of a block that is the same on both sides.
    fn of_twins(block: Block<'_>) -> Self {
        let sum = sum_of_squares(block).unwrap_or_else(|| {
            block.reals().iter().filter(|value| value.is_finite()).map(|value| value * value).sum()
        });
        Self {
            compared: block.len() as u64,
            squares: Squares { a: sum, b: sum, distance: 0.0 },
            ..Self::default()
        }
    }

    fn of_blocks(a: Block<'_>, b: Block<'_>, tolerance: Tolerance) -> Self {
        let fits_f64 = |dtype: DType| !dtype.is_complex() && (dtype.is_float() || dtype.size() <= 4);
        if fits_f64(a.dtype) && fits_f64(b.dtype) {
            let pairs = a.reals().into_iter().zip(b.reals());
            return Self::of_distances(
                pairs.map(|(a, b)| [real_distance(a, b), a.abs(), b.abs()]),
                tolerance,
            );
        }
        let pairs = Number::decode(a.dtype, a.bytes).into_iter().zip(Number::decode(b.dtype, b.bytes));
        Self::of_distances(
            pairs.map(|(a, b)| [distance(a, b), magnitude(a.parts()), magnitude(b.parts())]),
            tolerance,
        )
    }

    /// Each distance comes with the magnitudes of the values in A and in B.
    fn of_distances(distances: impl Iterator<Item = [f64; 3]>, tolerance: Tolerance) -> Self {
        let mut difference = Self::default();
        for [distance, a, b] in distances {
            difference.compared += 1;
            if a.is_finite() && b.is_finite() {
                difference.squares.a += a * a;
                difference.squares.b += b * b;
                difference.squares.distance += distance * distance;
            }
            if distance == 0.0 {
                continue;
            }
            let is_close = distance.is_finite() && distance <= tolerance.absolute + tolerance.relative * b;
            let relative = if distance.is_finite() { distance / b } else { distance };
            difference.unequal += 1;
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
    magnitude([real_distance(a[0], b[0]), real_distance(a[1], b[1])])
}
