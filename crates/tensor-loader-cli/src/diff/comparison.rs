//! Pairs the tensors of two files by name, and decides what to compare in each pair.

use std::collections::HashSet;

use anyhow::Result;
use tensor_loader::{Skipped, Tensor, bare_codes, check_expansion};

use super::values::{Difference, Tolerance, differences};
use crate::elements::is_opaque;
use crate::output;
use crate::selection::Selected;

pub(super) struct Comparison<'s> {
    pub(super) only_in_a: Vec<&'s Tensor>,
    pub(super) only_in_b: Vec<&'s Tensor>,
    pub(super) changed: Vec<Change<'s>>,
    /// Each with its side. What cannot be read cannot be shown to be equal.
    pub(super) skipped: Vec<(&'static str, &'s Skipped)>,
    pub(super) equal_tensors: usize,
    /// Over all values that were compared, also those within the tolerance.
    pub(super) overall: Difference,
}

pub(super) struct Change<'s> {
    pub(super) a: &'s Tensor,
    pub(super) b: Tensor,
    /// `None` if the values cannot be compared.
    pub(super) difference: Option<Difference>,
}

struct Pair<'s> {
    a: &'s Tensor,
    b: Tensor,
    /// The views whose elements are compared, if they can be.
    values: Option<[Tensor; 2]>,
}

impl<'s> Comparison<'s> {
    pub(super) fn new(
        a: &'s Selected,
        b: &'s Selected,
        tolerance: Tolerance,
        ignores_dtype: bool,
    ) -> Result<Self> {
        let missing_from = |other: &Selected, side: &'s Selected| {
            side.tensors.iter().filter(|tensor| other.get(tensor.name()).is_none()).collect()
        };
        let skipped = |label, side: &'s Selected| side.skipped().map(move |skipped| (label, skipped));
        let mut comparison = Self {
            only_in_a: missing_from(b, a),
            only_in_b: missing_from(a, b),
            changed: Vec::new(),
            skipped: skipped("a", a).chain(skipped("b", b)).collect(),
            equal_tensors: 0,
            overall: Difference::default(),
        };

        let bare = [a, b].into_iter().flat_map(|side| bare_codes(&side.tensors)).map(Tensor::name).collect();
        let pairs =
            a.tensors.iter().filter_map(|tensor| Some(Pair::new(tensor, b.get(tensor.name())?, &bare)));
        let pairs = pairs.collect::<Result<Vec<_>>>()?;
        let differences = differences_of(&pairs, tolerance)?;
        for (pair, difference) in pairs.into_iter().zip(differences) {
            let Pair { a, b, .. } = pair;
            let both_lack_data = !a.has_data() && !b.has_data() && a.shape() == b.shape();
            let has_equal_values = difference.map_or(both_lack_data, |difference| difference.differing == 0);
            comparison.overall.add(difference.unwrap_or_default());
            if has_equal_values && (ignores_dtype || a.dtype() == b.dtype()) {
                comparison.equal_tensors += 1;
            } else {
                comparison.changed.push(Change { a, b, difference });
            }
        }
        Ok(comparison)
    }

    pub(super) fn is_equal(&self) -> bool {
        self.only_in_a.is_empty()
            && self.only_in_b.is_empty()
            && self.changed.is_empty()
            && self.skipped.is_empty()
    }
}

impl<'s> Pair<'s> {
    /// `bare` names the tensors whose scales, on either side, are not compared under names of their own.
    fn new(a: &'s Tensor, b: Tensor, bare: &HashSet<&str>) -> Result<Self> {
        let scales_compare_by_name = || a.dtype() == b.dtype() && !bare.contains(a.name());
        let values = match (a.dequantized(), b.dequantized()) {
            (Ok(real_a), Ok(real_b)) if a.is_quantized() == b.is_quantized() => [real_a, real_b],
            // Such as a CTranslate2 model beside its copy in a format that knows no quantization.
            _ if scales_compare_by_name() => [a.clone(), b.clone()],
            (real_a, real_b) => [real_a?, real_b?],
        };
        Ok(Self { a, b, values: Some(values).filter(|[a, b]| are_comparable(a, b)) })
    }

    /// Other integers with other scales can give the same real values, which an exact comparison must tell.
    fn integers(&self) -> Option<[Tensor; 2]> {
        let has_integers = self.a.is_quantized() && self.b.is_quantized() && are_comparable(self.a, &self.b);
        has_integers.then(|| [self.a.clone(), self.b.clone()])
    }
}

/// `None` for a pair whose values cannot be compared.
fn differences_of(pairs: &[Pair<'_>], tolerance: Tolerance) -> Result<Vec<Option<Difference>>> {
    let compare = |wanted: Vec<Option<[Tensor; 2]>>| -> Result<Vec<_>> {
        let compared: Vec<_> = wanted.iter().flatten().collect();
        let tensors = compared.iter().copied().flatten();
        check_expansion(tensors.clone())?;
        let progress = output::progress("comparing", tensors.map(|tensor| tensor.byte_len() as u64).sum());
        let mut found = differences(&compared, tolerance, &progress)?.into_iter();
        Ok(wanted.iter().map(|pair| pair.as_ref().and_then(|_| found.next())).collect())
    };
    let mut real = compare(pairs.iter().map(|pair| pair.values.clone()).collect())?;
    if tolerance == Tolerance::default() {
        let integers = |(pair, real): (&Pair<'_>, &Option<Difference>)| {
            real.filter(|real| real.differing == 0).and(pair.integers())
        };
        let integers = compare(pairs.iter().zip(&real).map(integers).collect())?;
        for (real, integers) in real.iter_mut().zip(integers) {
            if let (Some(real), Some(integers)) = (real, integers) {
                real.differing = integers.differing;
            }
        }
    }
    Ok(real)
}

fn are_comparable(a: &Tensor, b: &Tensor) -> bool {
    let are_alike = a.dtype() == b.dtype() || !(is_opaque(a.dtype()) || is_opaque(b.dtype()));
    // A count of seconds says nothing about a count of days.
    let units_agree = a.time_type().zip(b.time_type()).is_none_or(|(a, b)| a == b);
    are_alike && units_agree && a.shape() == b.shape() && a.has_data() && b.has_data()
}
