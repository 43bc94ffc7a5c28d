//! Counts parameters and bytes without reading values.

use std::collections::BTreeMap;
use std::iter::Sum;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::natural_order;
use crate::{Error, QuantizedLayer, Tensor, Weights, ties};

/// The size of a model or of a part of it. Tied tensors count once, and a quantized layer has the parameters of
/// its real values, whatever it is stored as.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/quantized/awq-gemm");
/// use tensor_loader::{Inventory, Weights};
///
/// let inventory = Inventory::new(&Weights::open(path)?);
/// for (scheme, totals) in inventory.schemes() {
///     println!("{scheme}: {} parameters of {:.2} bits", totals.parameters, totals.bits_per_weight());
/// }
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inventory {
    tensors: Vec<Tensor>,
    originals: Vec<usize>,
    /// By the name of their codes.
    layers: HashMap<String, QuantizedLayer>,
    /// The dequantized model, if it may differ from the stored one.
    real: Result<Option<Weights>, Error>,
}

/// Sums that stop at their maximum, which tensors without data can exceed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// How many tensors, or for a scheme how many layers, were summed.
    pub count: usize,
    /// Their real values. Scales and zero points are none.
    pub parameters: u64,
    /// What they are stored in.
    pub bytes: u64,
}

impl Totals {
    /// The stored bits for each parameter. Zero if there is none.
    pub fn bits_per_weight(&self) -> f64 {
        if self.parameters == 0 { 0.0 } else { 8.0 * self.bytes as f64 / self.parameters as f64 }
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            count: sum.count + more.count,
            parameters: sum.parameters.saturating_add(more.parameters),
            bytes: sum.bytes.saturating_add(more.bytes),
        })
    }
}

impl Inventory {
    /// Counts all of `weights`. [`Weights::filtered`] gives a part to count.
    pub fn new(weights: &Weights) -> Self {
        let (tensors, mut layers) = (weights.tensors().collect::<Vec<_>>(), HashMap::default());
        let real = weights.quantized_layers().and_then(|found| {
            // A filter may have left scales without their codes.
            let may_have_parts = !found.is_empty() || tensors.iter().any(|each| each.paired_as().is_some());
            let real = may_have_parts.then(|| weights.dequantized()).transpose()?;
            layers.extend(found.into_iter().map(|layer| (layer.stored()[0].name().to_owned(), layer)));
            Ok(real)
        });
        Self { originals: ties(&tensors), tensors, layers, real }
    }

    /// The same with its tensors in the [`natural_order`] of their names.
    #[must_use]
    pub fn sorted(mut self) -> Self {
        self.tensors.sort_by(|a, b| natural_order(a.name(), b.name()));
        Self { originals: ties(&self.tensors), ..self }
    }

    /// The tensors, in file order unless they were [`sorted`](Self::sorted).
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// Why the quantization is not understood, if it is not. Every stored element then counts as a parameter.
    pub fn quantization_error(&self) -> Option<&Error> {
        self.real.as_ref().err()
    }

    /// For each tensor, the position of the first one that it is tied to, or else its own.
    pub fn originals(&self) -> &[usize] {
        &self.originals
    }

    /// The tensors that are tied to each other, in the order of the first of each group.
    pub fn tied(&self) -> Vec<Vec<&Tensor>> {
        let mut groups = BTreeMap::new();
        for (at, &original) in self.originals.iter().enumerate().filter(|&(at, &original)| at != original) {
            groups.entry(original).or_insert_with(|| vec![&self.tensors[original]]).push(&self.tensors[at]);
        }
        groups.into_values().collect()
    }

    /// The quantized layer whose codes `tensor` holds.
    pub fn layer(&self, tensor: &Tensor) -> Option<&QuantizedLayer> {
        self.layers.get(tensor.name())
    }

    /// Of one tensor. Codes have all the parameters of their layer, and its other parts have none.
    pub fn totals_of(&self, tensor: &Tensor) -> Totals {
        let parameters = match (self.layer(tensor), &self.real) {
            (Some(layer), _) => layer.dequantized().len_u64(),
            (None, Ok(Some(real))) => real.get(tensor.name()).map_or(0, |kept| kept.len_u64()),
            (None, _) => tensor.len_u64(),
        };
        Totals { count: 1, parameters, bytes: tensor.byte_len_u64() }
    }

    /// Of all tensors that are not tied to an earlier one.
    pub fn totals(&self) -> Totals {
        self.distinct().map(|tensor| self.totals_of(tensor)).sum()
    }

    /// Of the quantized layers of each scheme, with their scales.
    pub fn schemes(&self) -> Vec<(&str, Totals)> {
        let mut schemes = IndexMap::<_, Totals, RandomState>::default();
        for layer in self.distinct().filter_map(|tensor| self.layer(tensor)) {
            let more =
                Totals { count: 1, parameters: layer.dequantized().len_u64(), bytes: layer.byte_len() };
            let sum = schemes.entry(layer.scheme()).or_default();
            *sum = [*sum, more].into_iter().sum();
        }
        schemes.into_iter().collect()
    }

    fn distinct(&self) -> impl Iterator<Item = &Tensor> {
        self.tensors.iter().enumerate().filter(|&(at, _)| self.originals[at] == at).map(|(_, tensor)| tensor)
    }
}
