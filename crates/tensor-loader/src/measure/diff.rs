//! Pairs the tensors of two models by name, and decides what to compare in each pair.

use foldhash::HashSet;

use super::block::is_opaque;
use super::difference::{Difference, Tolerance, differences};
use crate::error::bail;
use crate::{ReadOptions, Result, Skipped, Tensor, Weights, bare_codes};

/// Compares two models exactly, whatever their formats. [`DiffOptions`] has tolerances.
///
/// # Errors
///
/// As [`DiffOptions::diff`].
pub fn diff(a: &Weights, b: &Weights) -> Result<Diff> {
    DiffOptions::new().diff(a, b)
}

/// How to compare two models. Two values are equal if `|a - b| <= atol + rtol * |b|`, or if both are NaN.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use tensor_loader::{DiffOptions, Weights};
///
/// let (a, b) = (Weights::open(path)?, Weights::open(path)?);
/// let diff = DiffOptions::new().rtol(0.01).ignore_dtype(true).diff(&a, &b)?;
/// assert!(diff.is_equal());
/// assert_eq!(diff.overall.relative_error(), 0.0);
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct DiffOptions {
    tolerance: Tolerance,
    ignores_dtype: bool,
    reading: ReadOptions,
}

/// How two models differ. Tensors come in the order of their files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diff {
    /// The tensors whose names the second model lacks.
    pub only_in_a: Vec<Tensor>,
    /// The tensors whose names the first model lacks.
    pub only_in_b: Vec<Tensor>,
    /// The pairs that are not equal.
    pub changed: Vec<Change>,
    /// What the first model holds that cannot be read, and so cannot be shown to be equal.
    pub skipped_in_a: Vec<Skipped>,
    /// The same for the second.
    pub skipped_in_b: Vec<Skipped>,
    /// How many pairs are equal.
    pub equal_tensors: usize,
    /// Over all values that were compared, also those of equal pairs.
    pub overall: Difference,
}

/// Two tensors of one name that differ in their values, their type or their shape.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The one of the first model.
    pub a: Tensor,
    /// The one of the second.
    pub b: Tensor,
    /// `None` if the values cannot be compared, as when the shapes differ.
    pub difference: Option<Difference>,
}

impl Diff {
    /// Whether all tensors have an equal partner, and nothing was skipped.
    pub fn is_equal(&self) -> bool {
        let lone = self.only_in_a.len() + self.only_in_b.len();
        lone + self.changed.len() + self.skipped_in_a.len() + self.skipped_in_b.len() == 0
    }

    /// [`changed`](Self::changed), with the greatest change first: pairs that cannot be compared, then those that
    /// differ in a NaN or an infinity, and then all by their [relative error](Difference::relative_error).
    pub fn ranked(&self) -> Vec<&Change> {
        let rank = |change: &Change| {
            change.difference.map_or((2, 0.0), |found| {
                // The squares of huge values overflow, and their quotient is NaN.
                (u8::from(found.max_absolute.is_infinite()), found.relative_error().abs())
            })
        };
        let mut ranked: Vec<_> = self.changed.iter().map(|change| (rank(change), change)).collect();
        ranked.sort_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        ranked.into_iter().map(|(_, change)| change).collect()
    }
}

impl DiffOptions {
    /// An exact comparison.
    pub fn new() -> Self {
        Self::default()
    }

    /// The absolute tolerance.
    #[must_use]
    pub fn atol(mut self, tolerance: f64) -> Self {
        self.tolerance.absolute = tolerance;
        self
    }

    /// The tolerance relative to the value in the second model.
    #[must_use]
    pub fn rtol(mut self, tolerance: f64) -> Self {
        self.tolerance.relative = tolerance;
        self
    }

    /// Whether tensors of different types are equal if their values are. Off by default.
    #[must_use]
    pub fn ignore_dtype(mut self, ignore: bool) -> Self {
        self.ignores_dtype = ignore;
        self
    }

    /// The threads and the observer with which both models are read. Without a tolerance, the codes of quantized
    /// tensors take a second pass, which reports its own progress.
    #[must_use]
    pub fn reading(mut self, options: ReadOptions) -> Self {
        self.reading = options;
        self
    }

    /// Compares the tensors that have the same name, quantized ones by their real values. A model of llama.cpp is
    /// first [named like](Weights::named_like) the other, and what it needs in `float32` may then be narrower there.
    ///
    /// # Errors
    ///
    /// As [`ReadOptions::stream`]. Also if a tolerance is negative or not finite, or neither side has a tensor.
    pub fn diff(&self, a: &Weights, b: &Weights) -> Result<Diff> {
        let Tolerance { absolute, relative } = self.tolerance;
        if let Some(wrong) = [absolute, relative].iter().find(|value| !(0.0..f64::INFINITY).contains(value)) {
            bail!(InvalidArgument, "a tolerance must be a number, 0 or more, not {wrong}");
        }
        let (model_a, model_b) = (&a.named_like(b)?, &b.named_like(a)?);
        let (a, b) = (model_a, model_b);
        let [in_a, in_b] = [a, b].map(|side| side.tensors().collect::<Vec<_>>());
        let [skipped_in_a, skipped_in_b] = [a, b].map(|side| side.skipped().to_vec());
        let [only_in_a, only_in_b] = [(&in_a, b), (&in_b, a)].map(|(side, other)| {
            side.iter().filter(|each| other.get(each.name()).is_none()).cloned().collect()
        });
        let mut diff = Diff { only_in_a, only_in_b, skipped_in_a, skipped_in_b, ..Diff::default() };
        if in_a.is_empty() && diff.is_equal() {
            bail!(NotFound, "neither side has a tensor, so there is nothing to compare");
        }

        let bare: HashSet<_> =
            [&in_a, &in_b].into_iter().flat_map(|side| bare_codes(side)).map(Tensor::name).collect();
        let pairs: Vec<_> =
            in_a.iter().filter_map(|each| Some([each.clone(), b.get(each.name())?])).collect();
        let values = pairs.iter().map(|pair| values_of(pair, bare.contains(pair[0].name())));
        let mut found = differences(&values.collect::<Result<Vec<_>>>()?, self.tolerance, &self.reading)?;
        if self.tolerance == Tolerance::default() {
            self.add_differing_codes(&pairs, &mut found)?;
        }
        for ([a, b], difference) in pairs.into_iter().zip(found) {
            let both_lack_data = !a.has_data() && !b.has_data() && a.shape() == b.shape();
            let has_equal_values = difference.map_or(both_lack_data, |difference| difference.differing == 0);
            diff.overall.add(difference.unwrap_or_default());
            let is_widened = model_a.had_to_widen(&a) || model_b.had_to_widen(&b);
            if has_equal_values && (self.ignores_dtype || is_widened || a.dtype() == b.dtype()) {
                diff.equal_tensors += 1;
            } else {
                diff.changed.push(Change { a, b, difference });
            }
        }
        Ok(diff)
    }

    /// Other codes with other scales can give the same real values, which an exact comparison must tell.
    fn add_differing_codes(&self, pairs: &[[Tensor; 2]], found: &mut [Option<Difference>]) -> Result<()> {
        let codes = pairs.iter().zip(&*found).map(|(pair, real)| {
            let is_in_doubt =
                real.is_some_and(|real| real.differing == 0) && pair.iter().all(Tensor::is_quantized);
            (is_in_doubt && are_comparable(pair)).then(|| pair.clone())
        });
        let of_codes = differences(&codes.collect::<Vec<_>>(), self.tolerance, &self.reading)?;
        for (real, codes) in
            found.iter_mut().zip(of_codes).filter_map(|(real, codes)| real.as_mut().zip(codes))
        {
            real.differing = codes.differing;
        }
        Ok(())
    }
}

/// The views whose elements are compared, if they can be. A pair `is_bare` if the scales of either side are not
/// compared under names of their own.
fn values_of([a, b]: &[Tensor; 2], is_bare: bool) -> Result<Option<[Tensor; 2]>> {
    let values = match (a.dequantized(), b.dequantized()) {
        (Ok(real_a), Ok(real_b)) if a.is_quantized() == b.is_quantized() => [real_a, real_b],
        // Such as a CTranslate2 model beside its copy in a format that knows no quantization.
        _ if a.dtype() == b.dtype() && !is_bare => [a.clone(), b.clone()],
        (real_a, real_b) => [real_a?, real_b?],
    };
    Ok(Some(values).filter(are_comparable))
}

fn are_comparable([a, b]: &[Tensor; 2]) -> bool {
    let are_alike = a.dtype() == b.dtype() || !(is_opaque(a.dtype()) || is_opaque(b.dtype()));
    // A count of seconds says nothing about a count of days.
    let units_agree = a.time_type().zip(b.time_type()).is_none_or(|(a, b)| a == b);
    are_alike && units_agree && a.shape() == b.shape() && a.has_data() && b.has_data()
}
