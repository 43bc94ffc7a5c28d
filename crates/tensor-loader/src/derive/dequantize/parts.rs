//! What a scheme sees of one layer: its tensors by the ends of their names, and the settings.

use bytemuck::Pod;
use foldhash::HashMap;
use serde_json::Value;

use super::codes::is_float8;
use super::orientation::Orientation;
use super::settings::Settings;
use crate::catalog::{Catalog, parse_json};
use crate::error::{bail, error};
use crate::source::Fetched;
use crate::view::View;
use crate::{DType, Element, Limit, Result, Tensor};

/// The tensors that have the same settings: a model, or a component of a pipeline.
#[derive(Clone, Copy)]
pub(super) struct Scope<'s> {
    pub(super) catalog: &'s Catalog,
    pub(super) settings: &'s Settings,
    /// What a pipeline puts before all names of the component, such as `unet.`.
    pub(super) component_prefix: &'s str,
    /// What the headers of ComfyUI's files say of layers.
    pub(super) described: &'s HashMap<String, Value>,
    pub(super) orientation: &'s Orientation,
}

impl Scope<'_> {
    pub(super) fn part(&self, stem: &str, suffix: &str) -> Option<Tensor> {
        self.catalog.tensor(&[stem, suffix].concat())
    }
}

pub(super) struct Parts<'p> {
    pub(super) scope: &'p Scope<'p>,
    /// What the names of all parts start with.
    pub(super) stem: &'p str,
    /// Small tensors that were fetched ahead, by name.
    pub(super) at_hand: &'p HashMap<&'p str, &'p Tensor>,
    /// Bytes read so far for all layers, which may share their parts.
    pub(super) bytes_read: &'p mut u64,
    /// Every part that was asked for. A scheme asks for the codes first.
    pub(super) taken: Vec<Tensor>,
    /// The name of the result. A scheme may change it.
    pub(super) output: String,
}

impl<'p> Parts<'p> {
    pub(super) fn settings(&self) -> &'p Value {
        &self.scope.settings.json
    }

    /// The stem as the settings and the metadata spell it.
    pub(super) fn full_stem(&self) -> &'p str {
        self.stem.strip_prefix(self.scope.component_prefix).unwrap_or(self.stem)
    }

    pub(super) fn has(&self, suffix: &str) -> bool {
        self.scope.part(self.stem, suffix).is_some()
    }

    pub(super) fn optional(&mut self, suffix: &str) -> Option<View> {
        let tensor = self.scope.part(self.stem, suffix)?;
        if self.taken.iter().all(|taken| taken.name() != tensor.name()) {
            self.taken.push(tensor.clone());
        }
        Some(tensor.view().clone())
    }

    pub(super) fn any(&mut self, suffix: &str) -> Result<View> {
        self.optional(suffix).ok_or_else(|| error!(Malformed, "its part {:?} is missing", self.name(suffix)))
    }

    pub(super) fn typed(&mut self, suffix: &str, dtype: DType) -> Result<View> {
        self.such_that(suffix, dtype.name(), |found| found == dtype)
    }

    pub(super) fn float(&mut self, suffix: &str) -> Result<View> {
        self.such_that(suffix, "a float", DType::is_float)
    }

    pub(super) fn float8(&mut self, suffix: &str) -> Result<View> {
        self.such_that(suffix, "an 8-bit float", is_float8)
    }

    /// Powers of two, which a `uint8` holds as the exponent of a `float32`.
    pub(super) fn exponents(&mut self, suffix: &str) -> Result<View> {
        let is_exponent = |dtype| matches!(dtype, DType::UInt8 | DType::Float8E8M0Fnu);
        self.such_that(suffix, "uint8", is_exponent)?.reinterpret(DType::Float8E8M0Fnu)
    }

    /// One float, in any shape.
    pub(super) fn scalar(&mut self, suffix: &str) -> Result<View> {
        let part = self.float(suffix)?;
        if part.len() == 1 { Ok(part) } else { Err(self.misfit(suffix, &part, "one number")) }
    }

    pub(super) fn such_that(
        &mut self,
        suffix: &str,
        wanted: &str,
        fits: impl Fn(DType) -> bool,
    ) -> Result<View> {
        let part = self.any(suffix)?;
        if !fits(part.dtype()) {
            bail!(Malformed, "{:?} is {}, not {wanted}", self.name(suffix), part.dtype());
        }
        Ok(part)
    }

    /// A part of this very shape.
    pub(super) fn shaped(&self, suffix: &str, part: View, shape: &[usize]) -> Result<View> {
        if part.shape() == shape {
            Ok(part)
        } else {
            Err(self.misfit(suffix, &part, format_args!("{shape:?}")))
        }
    }

    pub(super) fn misfit(&self, suffix: &str, part: &View, wanted: impl std::fmt::Display) -> crate::Error {
        error!(
            Malformed,
            "{:?} has the shape {:?}, where {wanted} would fit",
            self.name(suffix),
            part.shape()
        )
    }

    /// The elements of a small part.
    pub(super) fn read<T: Element + Pod>(&mut self, suffix: &str) -> Result<Vec<T>> {
        let stored = self.any(suffix)?;
        *self.bytes_read = self.bytes_read.saturating_add(stored.len().saturating_mul(size_of::<T>()) as u64);
        self.scope.catalog.table.context.check(Limit::Expansion, *self.bytes_read)?;
        let view = self.at_hand.get(&*self.name(suffix)).map_or(&stored, |tensor| tensor.view());
        view.read_as(&view.whole(), &Fetched::default())
    }

    /// The JSON that a part has as its bytes.
    pub(super) fn json(&mut self, suffix: &str) -> Result<Value> {
        let text = self.typed(suffix, DType::UInt8)?;
        self.scope.catalog.table.context.check(Limit::HeaderBytes, text.len() as u64)?;
        parse_json(&self.read::<u8>(suffix)?)
            .map_err(|error| error.at(format_args!("{:?}", self.name(suffix))))
    }

    /// How `inputs` fall into `groups` by a part that gives the group of each. `None` if it says nothing.
    pub(super) fn group_index(
        &mut self,
        suffix: &str,
        inputs: usize,
        groups: usize,
    ) -> Result<Option<Grouping>> {
        if self.optional(suffix).is_none_or(|index| index.len() == 0) {
            return Ok(None);
        }
        let index = self.such_that(suffix, "an integer", DType::is_integer)?;
        let index = self.shaped(suffix, index, &[inputs])?;
        let numbers = self.read::<i64>(suffix)?;
        // Where they have no order to record, some producers leave the index as they made it.
        if numbers.iter().all(|&group| group == -1) || (groups > 1 && numbers.iter().all(|&group| group == 0))
        {
            return Ok(None);
        }
        if let Some(stray) =
            numbers.iter().find(|&&group| !usize::try_from(group).is_ok_and(|group| group < groups))
        {
            bail!(Malformed, "{:?} names group {stray}, but there are {groups}", self.name(suffix));
        }
        let len = numbers.iter().take_while(|&&group| group == 0).count();
        let is_in_order =
            || numbers.chunks(len).zip(0..).all(|(run, group)| run.iter().all(|&found| found == group));
        Ok(match len {
            1.. if inputs.div_ceil(len) == groups && is_in_order() => Some(Grouping { len, index: None }),
            _ => Some(Grouping { len: inputs.div_ceil(groups.max(1)).max(1), index: Some(index) }),
        })
    }

    pub(super) fn name(&self, suffix: &str) -> String {
        [self.stem, suffix].concat()
    }
}

/// The groups of a row: runs of `len`, unless an index scatters them.
pub(super) struct Grouping {
    pub(super) len: usize,
    pub(super) index: Option<View>,
}

/// The start of a tensor's name, if that ends in one of `suffixes`.
pub(super) fn stem_before<'t>(tensor: &'t Tensor, suffixes: &[&str]) -> Option<&'t str> {
    suffixes.iter().find_map(|suffix| tensor.name().strip_suffix(suffix))
}
