//! A PEFT adapter: finds the base's tensor that each of its own changes or replaces.

mod layer;
mod settings;
mod ties;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use self::layer::Layer;
use self::settings::Settings;
use super::{Draft, Slot, in_input, require_values};
use crate::catalog::Catalog;
use crate::error::{bail, error};
use crate::view::View;
use crate::{Limit, Result};

/// The tensors of an adapter, sorted by what they do.
#[derive(Default)]
struct Contents<'a> {
    layers: IndexMap<&'a str, Layer, RandomState>,
    /// By the name that they have in a model.
    whole: IndexMap<String, Whole<'a>, RandomState>,
}

/// A tensor that takes the place of the base's.
struct Whole<'a> {
    view: &'a View,
    /// It is the base's own tensor as it was in training, for instance with more words.
    is_base: bool,
}

impl<'a> Contents<'a> {
    fn of(adapter: &'a Catalog) -> Result<Self> {
        if let Some(skipped) = adapter.notes.skipped.first() {
            bail!(Unsupported, "{:?} cannot be read: {}", skipped.name(), skipped.reason());
        }
        let (mut contents, mut bytes) = (Self::default(), 0u64);
        for (name, array) in adapter.arrays() {
            bytes = bytes.saturating_add(array.view.byte_len() as u64);
            adapter.table.context.check(Limit::Expansion, bytes)?;
            let name = name.strip_prefix("base_model.model.").unwrap_or(name);
            if let Some((module, suffix)) = name.rsplit_once(".lora_") {
                contents
                    .layers
                    .entry(module)
                    .or_default()
                    .add(suffix, &array.view)
                    .map_err(in_layer(module))?;
                continue;
            }
            let unwrapped = |wrapper| name.split_once(wrapper).map(|(module, key)| format!("{module}.{key}"));
            match unwrapped(".base_layer.").or_else(|| unwrapped(".original_module.")) {
                Some(name) => {
                    _ = contents.whole.entry(name).or_insert(Whole { view: &array.view, is_base: true })
                }
                None => {
                    let name = unwrapped(".modules_to_save.").unwrap_or_else(|| name.to_owned());
                    contents.whole.insert(name, Whole { view: &array.view, is_base: false });
                }
            }
        }
        if contents.layers.is_empty() {
            bail!(InvalidArgument, "the adapter has no LoRA tensors");
        }
        Ok(contents)
    }
}

fn in_layer(module: &str) -> impl Fn(crate::Error) -> crate::Error {
    move |error| error.at(format_args!("layer {module:?}"))
}

impl Draft<'_> {
    /// Adds `share` of the change that `adapter` makes to each layer.
    pub(crate) fn lora(&mut self, adapter: &Catalog, share: f64) -> Result<()> {
        self.add_tied_head()?;
        self.merge_adapter(adapter, share).map_err(in_input(adapter))
    }

    fn merge_adapter(&mut self, adapter: &Catalog, share: f64) -> Result<()> {
        if !(share as f32).is_finite() {
            bail!(InvalidArgument, "the weight of an adapter cannot be {share}");
        }
        let (settings, Contents { layers, whole }) = (Settings::of(adapter)?, Contents::of(adapter)?);
        let roots = self.slots.keys().filter_map(|name| Some(name.split_once('.')?.0.to_owned())).collect();
        let mut replacements = Vec::new();
        for (name, whole) in whole {
            match self.find(&roots, &name)? {
                Some(position) => replacements.push((position, whole)),
                None => {
                    let mut added = Slot::new(whole.view.clone().into());
                    added.change(whole.view.clone());
                    self.slots.insert(name, added);
                }
            }
        }
        self.replace(adapter, replacements, &settings)?;

        let (ties, mut changed) = (self.ties(), HashSet::default());
        for (module, layer) in &layers {
            for key in ["weight"].into_iter().chain(layer.has_bias().then_some("bias")) {
                let name = format!("{module}.{key}");
                let lacking = || error!(NotFound, "the adapter changes {name:?}, which the base lacks");
                let tied = ties.of(self.find(&roots, &name)?.ok_or_else(lacking)?);
                // Tied layers then have one pair of factors, which is saved under the name of each.
                if !changed.insert(tied[0]) && settings.keeps_ties {
                    continue;
                }
                let base = self.slots[tied[0]].view();
                if !base.dtype().is_float() {
                    bail!(WrongType, "{name:?} is {} in the base, not a float", base.dtype());
                }
                let merge = if key == "weight" { Layer::weight } else { Layer::bias };
                let merged = merge(layer, base, &settings, module, share).map_err(in_layer(module))?;
                tied.iter().for_each(|&position| self.slots[position].change(merged.clone()));
            }
        }
        Ok(())
    }

    /// The slot of a tensor that the adapter names. `roots` are the first words of the base's names: a
    /// base that was saved without its head lacks the adapter's, such as `transformer`.
    fn find(&self, roots: &HashSet<String>, name: &str) -> Result<Option<usize>> {
        let headless = name.split_once('.').filter(|(root, _)| !roots.contains(*root)).map(|(_, rest)| rest);
        let mut spellings = [name].into_iter().chain(headless);
        spellings.clone().try_for_each(|name| require_values(&self.quantized, name))?;
        Ok(spellings.find_map(|name| self.slots.get_index_of(name)))
    }

    fn replace(
        &mut self,
        adapter: &Catalog,
        replacements: Vec<(usize, Whole<'_>)>,
        settings: &Settings,
    ) -> Result<()> {
        let ties = self.ties();
        let mut by_tie = IndexMap::<_, Vec<_>, RandomState>::default();
        for (position, whole) in replacements {
            let (old, new) = (self.slots[position].view().shape(), whole.view.shape());
            // More words or other labels change the rows, and nothing else.
            if old != new && (old.get(1..) != new.get(1..) || new.contains(&0)) {
                let name = &self.slots.keys()[position];
                bail!(InvalidArgument, "{name:?} has shape {new:?}, which does not fit the base's {old:?}");
            }
            if old != new {
                self.take_tokenizer(adapter);
            }
            by_tie.entry(ties.of(position)).or_default().push((position, whole));
        }
        for (tied, brought) in by_tie {
            // A layer in `modules_to_save` is trained as a copy, which parts it from those that it was tied to.
            let first = &brought[0].1;
            let mut stays_tied = brought.len() > 1 || first.is_base || settings.keeps_ties;
            for (_, other) in &brought[1..] {
                stays_tied =
                    stays_tied && other.view.has_same_elements(first.view, &adapter.table.context)?;
            }
            if stays_tied {
                tied.iter().for_each(|&position| self.slots[position].change(first.view.clone()));
            } else {
                brought.iter().for_each(|(position, whole)| self.slots[*position].change(whole.view.clone()));
            }
        }
        Ok(())
    }

    /// A vocabulary that has grown needs the tokenizer that was saved with the adapter.
    fn take_tokenizer(&mut self, adapter: &Catalog) {
        const STARTS: &[&str] =
            &["tokenizer", "added_tokens", "special_tokens", "vocab.", "merges.", "chat_template"];
        let files =
            adapter.notes.files.iter().filter(|(name, _)| STARTS.iter().any(|start| name.starts_with(start)));
        self.newer.extend(files.map(|(name, file)| (name.into(), file.clone())));
    }
}
