//! Takes the tensors of a model through its family's rows, in either direction.

use std::sync::Arc;

use model_layouts::llama_cpp::{Bias, Form, Head, Layer};

use super::arrays;
use super::config::{Config, TOKENS};
use super::settings::Object;
use crate::catalog::{Array, Extra};
use crate::context::Context;
use crate::derive::layout::Arrays;
use crate::error::{bail, error};
use crate::hub::keys::TIES;
use crate::{DType, Limit, Notice, Result};

/// What a block and an expert cost, in [`Limit::Steps`].
const STEPS_PER_BLOCK: u64 = 64;
const STEPS_PER_EXPERT: u64 = 4;

/// A weight or a bias.
struct Slot {
    hub: String,
    gguf: String,
    /// Of one expert, if there are several.
    shape: Vec<usize>,
    form: Form,
}

pub(super) struct Mover<'m> {
    config: &'m Config,
    context: &'m Arc<Context>,
    /// What has not been moved yet.
    left: Arrays,
    moved: Arrays,
}

impl<'m> Mover<'m> {
    pub(super) fn new(config: &'m Config, context: &'m Arc<Context>, arrays: Arrays) -> Result<Self> {
        // Lists of these lengths are made, and a tensor that repeats one element can have any shape.
        let lengths = [config.count(TOKENS)?, config.width, config.head_size].map(|len| len as u64);
        context.check(Limit::Steps, STEPS_PER_BLOCK * config.layers as u64 + lengths.iter().sum::<u64>())?;
        Ok(Self { config, context, left: arrays, moved: Arrays::default() })
    }

    fn slots(&self, layer: &Layer) -> Result<[Slot; 2]> {
        let shape = self.config.shape(layer.rule.shape)?;
        Ok([("weight", shape.len()), ("bias", 1)].map(|(ending, rank)| Slot {
            hub: format!("{}.{ending}", layer.hub),
            gguf: format!("{}.{ending}", layer.gguf),
            shape: shape[..rank].to_vec(),
            form: layer.rule.form,
        }))
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Option<Array>> {
        let Some(mut array) = self.left.swap_remove(name) else { return Ok(None) };
        arrays::require_movable(name, &array)?;
        if shape.split_first() == Some((&1, arrays::value_shape(&array))) && shape.len() > 1 {
            array = arrays::with_leading_axis(&array)?;
        }
        match arrays::value_shape(&array) {
            found if found == shape => Ok(Some(array)),
            found => bail!(Malformed, "{name:?} has the shape {found:?}, but the settings say {shape:?}"),
        }
    }

    fn take_needed(&mut self, name: &str, shape: &[usize]) -> Result<Array> {
        self.take(name, shape)?.ok_or_else(|| error!(NotFound, "{name:?} is missing, which llama.cpp needs"))
    }

    fn finish(self) -> Result<Arrays> {
        let what = format!("tensors that {} has no place for", self.config.family.class);
        match Notice::about(&what, self.left.keys()) {
            Some(list) => bail!(Unsupported, "{list}"),
            None => Ok(self.moved),
        }
    }

    pub(super) fn into_gguf(mut self) -> Result<Arrays> {
        for layer in self.config.family.layers(self.config.layers) {
            let [weight, bias] = self.slots(&layer)?;
            self.add_to_gguf(weight)?;
            if match layer.rule.bias {
                Bias::Never => false,
                Bias::Always => true,
                Bias::If(setting) => self.config.settings.flag(setting)? == Some(true),
            } {
                self.add_to_gguf(bias)?;
            }
        }
        self.finish()
    }

    fn add_to_gguf(&mut self, Slot { hub, gguf, shape, form }: Slot) -> Result<()> {
        let array = match form {
            Form::Output => match self.head(&hub, &shape)? {
                Some(head) => head,
                None => return Ok(()),
            },
            Form::Experts(count) => {
                let name = |number: usize| hub.replace('#', &number.to_string());
                let experts = (0..self.config.count(count)?).map(|at| self.take_needed(&name(at), &shape));
                let experts = experts.collect::<Result<Vec<_>>>()?;
                arrays::stacked(&experts).map_err(|error| error.at(format_args!("{gguf:?}")))?
            }
            Form::Rotary => {
                arrays::regrouped(&self.take_needed(&hub, &shape)?, [2, self.config.head_size / 2])?
            }
            Form::Plain | Form::Router | Form::Norm => self.take_needed(&hub, &shape)?,
        };
        let array = match form {
            Form::Norm => arrays::widened(self.context, &array, self.config.family.norm_offset)?,
            _ if form == Form::Router || shape.len() == 1 => arrays::widened(self.context, &array, 0.0)?,
            _ if array.view.dtype() == DType::Float64 => array.rounded(DType::Float32, false)?,
            _ => array,
        };
        self.moved.insert(gguf, array);
        Ok(())
    }

    /// `None` if llama.cpp is to use the embedding, which is the first tensor.
    fn head(&mut self, name: &str, shape: &[usize]) -> Result<Option<Array>> {
        let (is_tied, embedding) = (self.config.settings.flag(TIES)? == Some(true), self.moved[0].clone());
        let head = if is_tied { self.take(name, shape)? } else { Some(self.take_needed(name, shape)?) };
        match (self.config.family.head, head) {
            (Head::Never, Some(head)) if head.view.has_same_elements(&embedding.view, self.context)? => {
                Ok(None)
            }
            (Head::Never, Some(_)) => {
                bail!(
                    Unsupported,
                    "{name:?} differs from the embedding, which llama.cpp would use in its place"
                )
            }
            (Head::Always, None) => Ok(Some(embedding)),
            (_, head) => Ok(head),
        }
    }

    /// Also sets in `settings` what only the tensors tell. A missing tensor stays missing, as in any filtered model.
    pub(super) fn into_hub(mut self, settings: &mut Object) -> Result<Arrays> {
        for layer in self.config.family.layers(self.config.layers) {
            let [weight, bias] = self.slots(&layer)?;
            let has_weight = self.add_to_hub(weight)?;
            if layer.rule.form == Form::Output {
                settings.insert(TIES.into(), (!has_weight).into());
            }
            let has_bias = layer.rule.bias != Bias::Never && self.add_to_hub(bias)?;
            if let (Bias::If(setting), true) = (layer.rule.bias, has_weight)
                && *settings.entry(setting).or_insert(has_bias.into()) != has_bias
            {
                bail!(Unsupported, "{:?} differs from other layers in having a bias or none", layer.gguf);
            }
        }
        self.finish()
    }

    /// Says whether it is there.
    fn add_to_hub(&mut self, Slot { hub, gguf, mut shape, form }: Slot) -> Result<bool> {
        if let Form::Experts(count) = form {
            shape.insert(0, self.config.count(count)?);
        }
        let Some(array) = self.take(&gguf, &shape)? else { return Ok(false) };
        let offset = self.config.family.norm_offset;
        let array = match form {
            Form::Experts(_) => {
                self.context.check(Limit::Steps, STEPS_PER_EXPERT * (self.moved.len() + shape[0]) as u64)?;
                for number in 0..shape[0] {
                    self.moved.insert(hub.replace('#', &number.to_string()), arrays::expert(&array, number)?);
                }
                return Ok(true);
            }
            Form::Rotary => {
                let rows = arrays::regrouped(&array, [self.config.head_size / 2, 2])?;
                let is_wide = matches!(array.extra.as_deref(), Some(Extra::LeftWide));
                if is_wide { arrays::left_wide(rows.view) } else { rows }
            }
            Form::Norm if offset != 0.0 => {
                let exact = arrays::widened(self.context, &array, -offset)?;
                // An earlier cast holds for the difference, and no longer for the sum.
                match array.extra.as_deref() {
                    Some(&Extra::Rounded { is_provisional, .. }) => {
                        exact.rounded(array.view.dtype(), is_provisional)?
                    }
                    _ => exact,
                }
            }
            _ => array,
        };
        self.moved.insert(hub, array);
        Ok(true)
    }
}
