//! What an adapter holds for one layer, and the arithmetic of merging it.

use std::rc::Rc;

use super::settings::Settings;
use crate::error::bail;
use crate::view::{Lines, LowRank, View};
use crate::{Error, Result};

/// The tensors of a layer. With `r` the rank, A is `[r, inputs…]` and B is `[outputs, r, 1…]`.
#[derive(Clone, Copy)]
pub(super) enum Part {
    A,
    B,
    /// It is scaled like the product, and added to the bias.
    BiasOfB,
    /// DoRA's lengths.
    Magnitudes,
    /// These two are added as they are.
    WeightChange,
    BiasChange,
}

const PARTS: usize = Part::BiasChange as usize + 1;

/// What the product of the factors is multiplied by.
#[derive(Clone)]
pub(super) enum Scale {
    Factor(f64),
    /// Over the rank.
    Alpha(f64),
    /// What the settings say of the layer that they know by this name.
    Peft(Rc<Settings>, String),
}

/// The weights that have one of DoRA's magnitudes as their length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measured {
    Outputs,
    Inputs,
    /// Those of the stored weight, whether or not that is transposed.
    Rows,
}

pub(super) struct Layer {
    /// As the model that was trained calls it.
    pub(super) name: String,
    pub(super) scale: Scale,
    pub(super) measured: Measured,
    /// Whether the weight is `[inputs, outputs]`, if the adapter tells.
    pub(super) is_transposed: Option<bool>,
    /// Each factor has one more axis in front, and so has the weight: a matrix for each expert.
    pub(super) is_stacked: bool,
    parts: [Option<View>; PARTS],
}

impl Layer {
    pub(super) fn new(name: &str, scale: Scale) -> Self {
        Self {
            name: name.to_owned(),
            scale,
            measured: Measured::Outputs,
            is_transposed: None,
            is_stacked: false,
            parts: Default::default(),
        }
    }

    /// Says that `error` concerns this layer.
    pub(super) fn here(&self, error: Error) -> Error {
        error.at(format_args!("layer {:?}", self.name))
    }

    pub(super) fn add(&mut self, part: Part, view: &View) -> Result<()> {
        if !view.dtype().is_float() {
            bail!(WrongType, "it is {}, not a float", view.dtype());
        }
        if self.parts[part as usize].replace(view.clone()).is_some() {
            bail!(Malformed, "the adapter has it in two forms");
        }
        view.require_data()
    }

    fn part(&self, part: Part) -> Option<&View> {
        self.parts[part as usize].as_ref()
    }

    fn has_any(&self, parts: &[Part]) -> bool {
        parts.iter().any(|&part| self.part(part).is_some())
    }

    fn has_product(&self) -> bool {
        self.has_any(&[Part::A, Part::B, Part::Magnitudes, Part::BiasOfB])
    }

    pub(super) fn has_magnitudes(&self) -> bool {
        self.has_any(&[Part::Magnitudes])
    }

    pub(super) fn changes_weight(&self) -> bool {
        !self.changes_bias() || self.has_product() || self.has_any(&[Part::WeightChange])
    }

    pub(super) fn changes_bias(&self) -> bool {
        self.has_any(&[Part::BiasOfB, Part::BiasChange])
    }

    pub(super) fn settings(&self) -> Option<&Rc<Settings>> {
        if let Scale::Peft(settings, _) = &self.scale { Some(settings) } else { None }
    }

    fn scale(&self, rank: usize) -> f64 {
        match &self.scale {
            Scale::Factor(factor) => *factor,
            Scale::Alpha(alpha) => alpha / rank as f64,
            Scale::Peft(settings, name) => settings.scale(name, rank),
        }
    }

    fn pair(&self) -> Result<[&View; 2]> {
        match (self.part(Part::A), self.part(Part::B)) {
            (Some(a), Some(b)) => Ok([a, b]),
            (a, _) => bail!(Malformed, "its lora_{} is missing", if a.is_none() { "A" } else { "B" }),
        }
    }

    /// B as `[experts, outputs, r]` and A as `[experts, r, inputs]`. A plain layer counts as one expert.
    fn factors(&self) -> Result<[View; 2]> {
        let [a, b] = self.pair()?;
        let (experts, a_shape, b_shape) = match (a.shape(), b.shape()) {
            ([experts, a @ ..], [same, b @ ..]) if self.is_stacked && experts == same => (*experts, a, b),
            _ if self.is_stacked => (0, &[][..], &[][..]),
            (a, b) => (1, a, b),
        };
        match (a_shape, b_shape) {
            (&[rank, _, ..], &[outputs, _, ..])
                if a.len() > 0 && b.len() > 0 && b.len() / experts / outputs == rank =>
            {
                let inputs = a.len() / experts / rank;
                Ok([b.reshape(&[experts, outputs, rank])?, a.reshape(&[experts, rank, inputs])?])
            }
            _ => {
                let (a, b) = (a.shape(), b.shape());
                bail!(Malformed, "its lora_A of shape {a:?} and lora_B of shape {b:?} have no product")
            }
        }
    }

    /// Its outputs and its inputs, if it has a product.
    pub(super) fn sizes(&self) -> Option<[usize; 2]> {
        self.factors().ok().map(|[b, a]| [b.shape()[1], a.shape()[2]])
    }

    /// Whether a weight of this shape is `[inputs, outputs]`. `None` if it fits either way, or in none.
    pub(super) fn transposed_by_shape(&self, shape: &[usize]) -> Option<bool> {
        let [outputs, inputs] = self.sizes()?;
        match *shape.get(usize::from(self.is_stacked)..)? {
            [rows, columns] if outputs != inputs && [columns, rows] == [outputs, inputs] => Some(true),
            [rows, columns] if outputs != inputs && [rows, columns] == [outputs, inputs] => Some(false),
            _ => None,
        }
    }

    /// Parts the factors that PEFT keeps for all experts together. A is `[experts × r, inputs]`, and B, the other way
    /// round, `[outputs, r × experts]`.
    pub(super) fn unstack(&mut self, experts: usize) -> Result<()> {
        let [b, a] = self.factors()?;
        let (outputs, ranks, inputs) = (b.shape()[1], b.shape()[2], a.shape()[2]);
        if !ranks.is_multiple_of(experts) {
            bail!(InvalidArgument, "its rank of {ranks} cannot be shared among the base's {experts} experts");
        }
        let rank = ranks / experts;
        self.parts[Part::A as usize] = Some(a.reshape(&[experts, rank, inputs])?);
        self.parts[Part::B as usize] = Some(b.reshape(&[outputs, rank, experts])?.permute(&[2, 0, 1])?);
        self.is_stacked = true;
        Ok(())
    }

    /// The base's weight with `share` of this layer's change. `is_transposed` tells which way round a square one is.
    pub(super) fn weight(
        &self,
        base: &View,
        share: f64,
        is_transposed: impl FnOnce() -> Result<bool>,
    ) -> Result<View> {
        match self.part(Part::WeightChange) {
            None if base.len() == 0 && self.pair()?.iter().any(|factor| factor.len() == 0) => {
                Ok(base.clone())
            }
            Some(change) if !self.has_product() => plus(base, change, share),
            Some(change) => plus(&self.with_product(base, share, is_transposed)?, change, share),
            None => self.with_product(base, share, is_transposed),
        }
    }

    fn with_product(
        &self,
        base: &View,
        share: f64,
        is_square_transposed: impl FnOnce() -> Result<bool>,
    ) -> Result<View> {
        base.require_addressable()?;
        let [b, a] = self.factors()?;
        let (experts, outputs, inputs) = (b.shape()[0], b.shape()[1], a.shape()[2]);
        let shape = base.shape().get(usize::from(self.is_stacked)..).unwrap_or_default();
        let is_transposed = match self.is_transposed.or_else(|| self.transposed_by_shape(base.shape())) {
            Some(is_transposed) => is_transposed,
            None => shape == [inputs, outputs] && is_square_transposed()?,
        };
        let [rows, columns] = if is_transposed { [inputs, outputs] } else { [outputs, inputs] };
        let fits = matches!(shape, [first, rest @ ..] if *first == rows && rest.iter().product::<usize>() == columns);
        if !fits || base.len() != experts.saturating_mul(rows).saturating_mul(columns) {
            let shape = base.shape();
            bail!(
                InvalidArgument,
                "it has {inputs} inputs and {outputs} outputs, but the base's weight has shape {shape:?}"
            );
        }
        let [left, right] =
            if is_transposed { [a.permute(&[0, 2, 1])?, b.permute(&[0, 2, 1])?] } else { [b, a] };
        let scale = self.scale(left.shape()[2]);
        if !(scale as f32).is_finite() {
            bail!(Malformed, "its product is scaled by {scale}");
        }
        let merged = |matrix: &View, expert: usize| {
            let (left, right) = (slice(&left, expert)?, slice(&right, expert)?);
            let Some(magnitudes) = self.magnitudes()? else {
                return LowRank::new(matrix, (share * scale) as f32, &left, &right)?.into_view();
            };
            let channels = shape.get(1).copied().unwrap_or(1);
            let (lines, count) = match (self.measured, is_transposed) {
                (Measured::Rows, _) | (Measured::Outputs, false) | (Measured::Inputs, true) => {
                    (Lines::Rows, rows)
                }
                _ => (Lines::Columns(columns / channels), channels),
            };
            if magnitudes.len() != count {
                bail!(Malformed, "it has {} magnitudes, and needs {count}", magnitudes.len());
            }
            LowRank::new(matrix, scale as f32, &left, &right)?.normalized(lines, magnitudes, share as f32)
        };
        if !self.is_stacked {
            return merged(&base.reshape(&[rows, columns])?, 0)?.reshape(base.shape());
        }
        let stack = base.reshape(&[experts, rows, columns])?;
        let each = (0..experts).map(|expert| merged(&slice(&stack, expert)?, expert));
        View::stack(&each.collect::<Result<Vec<_>>>()?, 0)?.reshape(base.shape())
    }

    fn magnitudes(&self) -> Result<Option<&View>> {
        let magnitudes = self.part(Part::Magnitudes);
        if magnitudes.is_none() && self.settings().is_some_and(|settings| settings.is_dora) {
            bail!(Malformed, "use_dora is set, but its lora_magnitude_vector is missing");
        }
        if magnitudes.is_some() && self.is_stacked {
            bail!(Unsupported, "DoRA on stacked experts is not supported");
        }
        Ok(magnitudes)
    }

    /// The base's bias with `share` of this layer's change.
    pub(super) fn bias(&self, base: &View, share: f64) -> Result<View> {
        let mut bias = base.clone();
        if let Some(change) = self.part(Part::BiasOfB) {
            bias = plus(&bias, change, share * self.scale(self.factors()?[0].shape()[2]))?;
        }
        self.part(Part::BiasChange).map_or(Ok(bias.clone()), |change| plus(&bias, change, share))
    }
}

/// One matrix of a stack.
fn slice(stack: &View, index: usize) -> Result<View> {
    stack.narrow(0, index..index + 1)?.reshape(&stack.shape()[1..])
}

fn plus(base: &View, change: &View, weight: f64) -> Result<View> {
    if change.shape() != base.shape() {
        let (change, base) = (change.shape(), base.shape());
        bail!(InvalidArgument, "it adds a tensor of shape {change:?} to the base's of shape {base:?}");
    }
    View::weighted_sum(base.shape(), [(base, 1.0), (change, weight as f32)], 1.0)
}
