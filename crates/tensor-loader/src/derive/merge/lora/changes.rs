//! Pairs what an adapter holds with the tensors of the base, and carries it out.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::adapter::{Adapter, Replacement, TrainedRows};
use super::layer::Layer;
use super::places::{Places, root};
use super::rows;
use super::tensors::{Place, Span, Tensors, widened};
use crate::context::Context;
use crate::derive::architecture::Architecture;
use crate::derive::layout::Role;
use crate::error::{bail, error};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Changes<'a> {
    pub(super) in_module: InLayout<'a>,
    pub(super) in_file: InLayout<'a>,
    /// The tensors that belong to components that the base was selected without.
    pub(super) left_out: Vec<String>,
}

/// The changes to the model in one of its layouts, each with the tensors that it goes to.
#[derive(Default)]
pub(super) struct InLayout<'a> {
    pub(super) replacements: Vec<(String, &'a Replacement)>,
    pub(super) rows: Vec<(String, &'a TrainedRows)>,
    weights: Vec<(Vec<Span>, &'a Layer)>,
    biases: Vec<(Vec<Span>, &'a Layer)>,
}

fn lacking(places: &Places<'_>, name: &str) -> Error {
    let advice = if places.is_quantized() { "; if it is quantized there, dequantize the model" } else { "" };
    error!(NotFound, "the adapter changes {name:?}, which the base lacks{advice}")
}

/// Where a file has `x` for the module's `x.weight`, transformers' renaming also fits `x.lora_A`. PEFT applies it to
/// an adapter as it loads it, and then has no place for the factors.
fn is_lost_by_peft(architecture: &Architecture, tensor: &str) -> bool {
    let key = tensor.strip_suffix(".weight").and_then(|layer| layer.rsplit('.').next());
    key.is_some_and(|key| key != "weight" && architecture.hub_name(tensor).rsplit('.').next() == Some(key))
}

impl<'a> Changes<'a> {
    /// Adds the tensors of a new head to `tensors`.
    pub(super) fn of(
        adapter: &'a Adapter,
        places: &mut Places<'_>,
        tensors: &mut Tensors,
        has_new_class: bool,
    ) -> Result<Self> {
        let mut changes = Self::default();
        let kept = tensors.arrays().keys().filter(|_| !has_new_class);
        let heads: HashSet<_> = kept.map(|name| root(name).to_owned()).collect();
        for replacement @ Replacement { name, view, is_copy } in &adapter.replacements {
            let (layout, tensor) = match places.find(tensors, name)? {
                Some(Place::Module(tensor)) => (&mut changes.in_module, tensor),
                Some(Place::File(spans)) => match &*spans {
                    [Span { tensor, rows: None }] if places.stored[tensor].view.shape() == view.shape() => {
                        (&mut changes.in_file, tensor.clone())
                    }
                    _ => bail!(InvalidArgument, "{name:?} of shape {:?} does not fit the base", view.shape()),
                },
                Some(Place::OtherComponent) => {
                    changes.left_out.push(name.clone());
                    continue;
                }
                None if places.architecture.is_ignored(name) => continue,
                None if places.may_add(name, *is_copy, &heads) => {
                    let tensor = places.architecture.module_name(name);
                    tensors.push(tensor.clone(), &widened(view)?);
                    (&mut changes.in_module, tensor)
                }
                None => {
                    bail!(NotFound, "{name:?} replaces no tensor of the base, and belongs to no new head")
                }
            };
            layout.replacements.push((tensor, replacement));
        }
        for rows in &adapter.trained_rows {
            let tensor =
                places.in_module(tensors, &rows.tensor)?.ok_or_else(|| lacking(places, &rows.tensor))?;
            changes.in_module.rows.push((tensor, rows));
        }
        for layer in adapter.layers.values() {
            // The weight of a `MultiheadAttention` has a name of its own, and a stack of experts is no layer's.
            if layer.changes_weight() {
                let found = changes.find(layer, &[".weight", ".in_proj_weight", ""], places, tensors)?;
                found.into_iter().for_each(|(layout, spans)| layout.weights.push((spans, layer)));
            }
            if layer.changes_bias() {
                let found = changes.find(layer, &[".bias"], places, tensors)?;
                found.into_iter().for_each(|(layout, spans)| layout.biases.push((spans, layer)));
            }
        }
        for (spans, layer) in changes.in_module.weights.iter().filter(|_| adapter.settings.is_some()) {
            if is_lost_by_peft(places.architecture, &spans[0].tensor) {
                bail!(
                    Ambiguous,
                    "PEFT drops the factors of {:?} as it loads this adapter, so the model that it loads is not the \
                     one that was trained; train without that layer, or with it in modules_to_save",
                    layer.name
                );
            }
        }
        Ok(changes)
    }

    /// Where the layer's tensor lies, whose name has one of these endings. `None` if it is left out.
    fn find(
        &mut self,
        layer: &Layer,
        endings: &[&str],
        places: &mut Places<'_>,
        tensors: &Tensors,
    ) -> Result<Option<(&mut InLayout<'a>, Vec<Span>)>> {
        for ending in endings {
            match places.find_layer(tensors, &[&layer.name, *ending].concat())? {
                Some(Place::Module(tensor)) => {
                    return Ok(Some((&mut self.in_module, vec![Span::whole(&tensor)])));
                }
                Some(Place::File(spans)) => return Ok(Some((&mut self.in_file, spans))),
                Some(Place::OtherComponent) => {
                    self.left_out.push(layer.name.clone());
                    return Ok(None);
                }
                None => {}
            }
        }
        Err(lacking(places, &[&layer.name, endings[0]].concat()))
    }
}

impl InLayout<'_> {
    /// The names of the tensors that change.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let layers =
            self.weights.iter().chain(&self.biases).flat_map(|(spans, _)| spans).map(|span| &span.tensor);
        let others =
            self.replacements.iter().map(|(name, _)| name).chain(self.rows.iter().map(|(name, _)| name));
        layers.chain(others).map(String::as_str)
    }

    /// The names of the tensors that get a layer's change.
    pub(super) fn layers(&self) -> impl Iterator<Item = &str> {
        self.weights.iter().flat_map(|(spans, _)| spans).map(|span| &*span.tensor)
    }

    /// Puts in the whole tensors: first the base's own as they were in training, and then the trained copies.
    pub(super) fn replace(&self, adapter: &Adapter, tensors: &mut Tensors, context: &Context) -> Result<()> {
        for are_copies in [false, true] {
            let mut by_group = IndexMap::<_, BTreeMap<_, _>, RandomState>::default();
            for (name, replacement) in self.replacements.iter().filter(|(_, each)| each.is_copy == are_copies)
            {
                let (position, view) = (tensors.position(name)?, &replacement.view);
                let old = tensors.view(position).dtype();
                if old.is_float() != view.dtype().is_float() {
                    bail!(WrongType, "{name:?} is {}, which cannot replace the base's {old}", view.dtype());
                }
                by_group.entry(tensors.group(position)).or_default().insert(position, view);
            }
            for brought in by_group.into_values() {
                let (positions, views): (Vec<_>, Vec<_>) = brought.into_iter().unzip();
                let mut are_equal = true;
                for other in &views[1..] {
                    are_equal = are_equal && other.has_same_elements(views[0], context)?;
                }
                if !are_equal {
                    for (&position, view) in positions.iter().zip(views) {
                        tensors.regroup(&[position], &widened(view)?);
                    }
                } else if are_copies && !adapter.keeps_ties() {
                    tensors.regroup(&positions, &widened(views[0])?);
                } else {
                    tensors.set(positions[0], &widened(views[0])?);
                }
            }
        }
        Ok(())
    }

    /// Puts in the trained rows, and adds `share` of each layer's change.
    pub(super) fn add(
        &self,
        adapter: &Adapter,
        architecture: &Architecture,
        tensors: &mut Tensors,
        share: f64,
    ) -> Result<()> {
        rows::put(&self.rows, tensors)?;
        let (squares, mut changed) = (Squares::new(self, architecture, tensors), HashMap::default());
        let mut taken = HashMap::default();
        for (spans, layer) in &self.weights {
            let Span { tensor, rows } = &spans[0];
            if let Some(other) =
                taken.insert((tensor, rows, spans.len()), &layer.name).filter(|&other| *other != layer.name)
            {
                bail!(Ambiguous, "both {other:?} and {:?} would change the base's {tensor:?}", layer.name);
            }
            let position = tensors.position(tensor)?;
            if adapter.keeps_ties() && layer.has_magnitudes() && tensors.tied(position).len() > 1 {
                bail!(
                    Unsupported,
                    "{:?} is tied by ensure_weight_tying, but DoRA gives each tied layer magnitudes of its own, so no \
                     one matrix is what was trained",
                    layer.name
                );
            }
            // Tied layers then have one pair of factors, which is saved under the name of each.
            let first = *changed.entry(tensors.group(position)).or_insert(tensor);
            if first != tensor && adapter.keeps_ties() {
                continue;
            }
            let is_transposed = || squares.is_transposed(&spans[0].tensor, layer);
            let merged = layer.weight(&tensors.read(spans)?, share, is_transposed);
            tensors.write(spans, &merged.map_err(|error| layer.here(error))?)?;
        }
        for (spans, layer) in &self.biases {
            let merged = layer.bias(&tensors.read(spans)?, share);
            tensors.write(spans, &merged.map_err(|error| layer.here(error))?)?;
        }
        Ok(())
    }
}

/// Tells which way round a square weight is stored, which its shape does not.
struct Squares<'s> {
    architecture: &'s Architecture,
    /// Of the other layers, by their last word: whether any is stored as usual, and whether any is transposed.
    seen: HashMap<&'s str, [bool; 2]>,
}

fn last_word(layer: &Layer) -> &str {
    layer.name.rsplit('.').next().unwrap_or_default()
}

impl<'s> Squares<'s> {
    fn new(changes: &InLayout<'s>, architecture: &'s Architecture, tensors: &Tensors) -> Self {
        let mut seen = HashMap::<_, [bool; 2]>::default();
        for (spans, layer) in changes.weights.iter().filter(|(_, layer)| layer.is_transposed.is_none()) {
            let shape = tensors.arrays().get(&spans[0].tensor).map(|array| array.view.shape());
            if let Some(is_transposed) = shape.and_then(|shape| layer.transposed_by_shape(shape)) {
                for word in [last_word(layer), ""] {
                    seen.entry(word).or_default()[usize::from(is_transposed)] = true;
                }
            }
        }
        Self { architecture, seen }
    }

    fn is_transposed(&self, tensor: &str, layer: &Layer) -> Result<bool> {
        if self.architecture.is_known() {
            let is_embedding = self.architecture.role(tensor) == Some(Role::Embedding);
            return Ok(is_embedding || self.architecture.is_transposed(tensor));
        }
        // PEFT records one `fan_in_fan_out` for all layers, and it is that of the last.
        let Some(flag) = layer.settings().map(|settings| settings.fan_in_fan_out) else { return Ok(false) };
        let contradicts = |word| self.seen.get(word).is_some_and(|seen| seen[usize::from(!flag)]);
        match self.seen.get(last_word(layer)) {
            Some(&[usual, transposed]) if usual != transposed => Ok(transposed),
            _ if !contradicts("") => Ok(flag),
            _ => bail!(
                Ambiguous,
                "it is square, and some layers are transposed and some are not; only the base's config.json can tell"
            ),
        }
    }
}
