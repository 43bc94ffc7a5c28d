//! A model with real values in place of its quantized layers.
//!
//! Some formats hand out tensors that know their own quantization. A model folder instead stores a layer as
//! several plain tensors, and its settings say how they belong together: `pairing` finds those.

mod layer;
mod pairing;
mod parts;
mod schemes;
mod settings;

use foldhash::HashMap;

pub use self::layer::QuantizedLayer;
use self::pairing::Pairing;
use crate::catalog::{Builder, Catalog, Entry};
use crate::{Result, Tensor};

/// A catalog, and the one that it was selected from, whose names the settings use.
#[derive(Clone, Copy)]
pub(crate) struct Model<'m> {
    pub(crate) catalog: &'m Catalog,
    pub(crate) origin: &'m Catalog,
}

impl Model<'_> {
    fn tensors(&self) -> impl Iterator<Item = Tensor> + Clone {
        tensors_of(self.catalog)
    }

    fn get(&self, name: &str) -> Option<Tensor> {
        self.catalog.position(name).map(|position| Tensor::at(&self.catalog.table, position))
    }

    /// What selecting took from the front of the names.
    fn lost_prefix(&self) -> String {
        let Some(first) = self.tensors().next() else { return String::new() };
        let prefix_in = |whole: Tensor| {
            let prefix = whole.name().strip_suffix(first.name())?;
            (whole.view().identity() == first.view().identity()).then(|| prefix.to_owned())
        };
        tensors_of(self.origin).find_map(prefix_in).unwrap_or_default()
    }

    pub(crate) fn quantized_layers(self) -> Result<Vec<QuantizedLayer>> {
        // Listing a plain model must not cost a look at its settings, which may be far away.
        let mut layers = match self.tensors().any(|tensor| parts::may_be_codes(&tensor)) {
            true => Pairing::of(self)?.layers,
            false => Vec::new(),
        };
        layers.extend(layer::self_contained(self)?);
        layers.sort_by_cached_key(|layer| self.catalog.position(layer.stored()[0].name()));
        Ok(layers)
    }

    /// `None` if nothing is quantized.
    pub(crate) fn dequantized(self) -> Result<Option<Builder>> {
        let Pairing { mut layers, runtime_scales } = Pairing::of(self)?;
        layers.extend(layer::self_contained(self)?);
        if layers.is_empty() && runtime_scales.is_empty() {
            return Ok(None);
        }
        // A layer takes the place of its codes, and its other parts leave none.
        let others = layers.iter().flat_map(|layer| &layer.stored()[1..]).chain(&runtime_scales);
        let mut replaced: HashMap<_, _> = others.map(|part| (part.name(), None)).collect();
        replaced.extend(layers.iter().map(|layer| (layer.stored()[0].name(), Some(layer.dequantized()))));

        let mut builder = Builder::selecting_from(self.catalog);
        let is_kept = |name: &str| !matches!(replaced.get(name), Some(None));
        builder.add_notes(&self.catalog.notes, |name| Some(name))?;
        builder.notes.aliases.0.retain(|alias, target| is_kept(alias) && is_kept(target));
        for stored in self.tensors() {
            let Some(tensor) = replaced.get(stored.name()).copied().unwrap_or(Some(&stored)) else {
                continue;
            };
            let &Entry { role, .. } = stored.entry();
            builder.add_entry(renamed_path(&stored, tensor.name()).into_iter(), tensor.entry(), role)?;
        }
        Ok(Some(builder))
    }
}

fn tensors_of(catalog: &Catalog) -> impl Iterator<Item = Tensor> + Clone {
    (0..catalog.table.entries.len() as u32).map(|position| Tensor::at(&catalog.table, position))
}

/// The keys that spell `name`: those of `tensor` as far as the two names agree, and then the rest.
fn renamed_path<'n>(tensor: &Tensor, name: &'n str) -> Vec<&'n str> {
    let (mut keys, mut rest) = (Vec::new(), name);
    for key in tensor.path().take(tensor.path().len().saturating_sub(1)) {
        let Some(after) = rest.strip_prefix(key).and_then(|rest| rest.strip_prefix('.')) else { break };
        keys.push(&rest[..key.len()]);
        rest = after;
    }
    keys.push(rest);
    keys
}
