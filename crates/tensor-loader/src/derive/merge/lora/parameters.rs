//! PEFT's `target_parameters`: factors for a tensor of a module that is no layer, such as a stack of experts.
//!
//! The factors are saved under the module's name alone. PEFT wraps the module once for each of its adapted tensors, in
//! the order in which the module declares them, so the first has the most `base_layer` in its names.

use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use model_layouts::declared_position;

use super::adapter::Adapter;
use super::layer::{Layer, Scale};
use super::places::Places;
use super::settings::{Settings, Version};
use super::tensors::Tensors;
use crate::Result;
use crate::error::bail;

/// Each is tried on each layer.
const MAX_KEYS: usize = 64;

/// A tensor that a wrapper may stand for.
struct Candidate<'c> {
    key: &'c str,
    /// As the base calls it.
    name: String,
    shape: &'c [usize],
}

impl Candidate<'_> {
    fn fits(&self, layer: &Layer) -> bool {
        let (Some([outputs, inputs]), [.., rows, columns]) = (layer.sizes(), self.shape) else {
            return false;
        };
        [*rows, *columns] == [outputs, inputs] || [*columns, *rows] == [outputs, inputs]
    }
}

/// Whether PEFT took a stack for `[experts, inputs, outputs]`. `is_marked` says that the module calls it transposed.
fn takes_for_transposed(version: Version, is_marked: bool) -> bool {
    match version {
        [0, 0..=18, _] => true,
        [0, 19, 0] => !is_marked,
        _ => is_marked,
    }
}

/// Names each such layer after its tensor, and parts the factors of its experts.
pub(super) fn resolve(adapter: &mut Adapter, places: &Places<'_>, tensors: &Tensors) -> Result<()> {
    let Some(settings) = adapter.settings.clone() else { return Ok(()) };
    let mut keys: IndexSet<_, RandomState> =
        settings.parameters.iter().filter_map(|name| name.rsplit('.').next()).collect();
    if keys.len() > MAX_KEYS {
        bail!(Unsupported, "its target_parameters end in more than {MAX_KEYS} different words");
    }
    keys.sort_by_key(|key| declared_position(key));
    let mut modules = IndexMap::<_, Vec<_>, RandomState>::default();
    for (path, layer) in adapter.layers.iter_mut().filter(|_| !keys.is_empty()) {
        modules.entry(layer.name.clone()).or_default().push((path.len(), layer));
    }
    for (module, mut wrappers) in modules {
        let mut candidates = Vec::new();
        for key in keys.iter().filter(|key| settings.is_parameter(&format!("{module}.{key}"))) {
            if let Some(name) = places.in_module(tensors, &format!("{module}.{key}"))? {
                candidates.push(Candidate {
                    key,
                    shape: tensors.view(tensors.position(&name)?).shape(),
                    name,
                });
            }
        }
        if !candidates.is_empty() {
            wrappers.sort_by_key(|&(path_len, _)| std::cmp::Reverse(path_len));
            let layers = wrappers.into_iter().map(|(_, layer)| layer).collect();
            let resolved = resolve_module(&module, layers, &candidates, &settings, places);
            resolved.map_err(|error| error.at(format_args!("layer {module:?}")))?;
        }
    }
    Ok(())
}

/// `layers` go from the innermost wrapper to the outermost.
fn resolve_module(
    module: &str,
    layers: Vec<&mut Layer>,
    candidates: &[Candidate<'_>],
    settings: &Rc<Settings>,
    places: &Places<'_>,
) -> Result<()> {
    let keys: Vec<_> = candidates.iter().map(|candidate| candidate.key).collect();
    if layers.len() != candidates.len() {
        bail!(Malformed, "it has {} pairs of factors for the target_parameters {keys:?}", layers.len());
    }
    let is_ordered = keys.len() == 1 || keys.iter().all(|key| declared_position(key).is_some());
    let mut pairs = Vec::new();
    for (position, layer) in layers.into_iter().enumerate() {
        let fitting: Vec<_> = candidates.iter().filter(|candidate| candidate.fits(layer)).collect();
        match *fitting {
            _ if is_ordered => pairs.push((&candidates[position], layer)),
            [only] => pairs.push((only, layer)),
            _ => bail!(Ambiguous, "the shapes do not tell which of {keys:?} its factors belong to"),
        }
    }
    for (candidate, layer) in &mut pairs {
        layer.name = format!("{module}.{}", candidate.key);
        layer.scale = Scale::Peft(settings.clone(), layer.name.clone());
        match *candidate.shape {
            [experts, _, _] if experts > 0 => layer.unstack(experts)?,
            _ => layer.is_transposed = Some(false),
        }
    }
    // All stacks of a module lie the same way round, so one that is not square speaks for the others.
    let stacks = pairs.iter().filter(|(_, layer)| layer.is_stacked);
    let evident = stacks.filter_map(|(candidate, layer)| layer.transposed_by_shape(candidate.shape)).next();
    for (candidate, layer) in pairs.into_iter().filter(|(_, layer)| layer.is_stacked) {
        let by_release =
            || takes_for_transposed(settings.version, places.architecture.is_transposed(&candidate.name));
        layer.is_transposed =
            Some(layer.transposed_by_shape(candidate.shape).or(evident).unwrap_or_else(by_release));
    }
    Ok(())
}
