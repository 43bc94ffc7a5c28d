//! Finds an adapter's layers in an image model.
//!
//! Such a model has several components, each under a prefix that depends on who saved it. Its layers have the names
//! of their authors or those of diffusers, and the adapter may have the other ones, or underscores for dots.

use std::ops::Range;

use foldhash::HashMap;
use model_layouts::image::{Component, Equivalent, equivalents};

use super::tensors::{Place, Span};
use crate::Result;
use crate::derive::layout::Arrays;
use crate::error::bail;

/// Rows of the base's layers that make up a layer of the adapter, in the order of its outputs. In place of a tensor's
/// name, each has the part of it before `weight` or `bias`.
type Spans = Vec<Span>;

/// The layers of a component by their [`spelled`] names. `None` where two are spelled alike.
type Index = HashMap<String, Option<Spans>>;

pub(super) struct Components<'a> {
    arrays: &'a Arrays,
    /// The prefix of the component that the base was selected as.
    selected: Option<&'static str>,
    /// `None` for one that the base lacks.
    indexes: HashMap<&'static Component, Option<Index>>,
    /// The component that a base without prefixes was taken for.
    taken_for: Option<&'static Component>,
}

pub(super) fn names_component(name: &str) -> bool {
    Component::of_layer(name).is_some()
}

/// As kohya spells it. transformers has dropped `text_model` from the names of its text encoders.
fn spelled(layer: &str) -> String {
    let flat = layer.replace('.', "_");
    flat.strip_prefix("text_model_").map_or_else(|| flat.clone(), str::to_owned)
}

impl<'a> Components<'a> {
    /// `origin` is what a selection has cut from the front of the base's names.
    pub(super) fn new(arrays: &'a Arrays, origin: &str) -> Self {
        let mut prefixes = Component::all().iter().flat_map(Component::prefixes).copied();
        let selected = prefixes.find(|&prefix| prefix == origin);
        Self { arrays, selected, indexes: HashMap::default(), taken_for: None }
    }

    /// Whether the base has no prefixes, and was taken for one of the components.
    pub(super) fn is_lone(&self) -> bool {
        self.taken_for.is_some()
    }

    pub(super) fn find(&mut self, tensor: &str) -> Result<Option<Place>> {
        let Some((layer, key @ ("weight" | "bias"))) = tensor.rsplit_once('.') else { return Ok(None) };
        let (component, name) = Component::of_layer(layer).unwrap_or((Component::denoiser(), layer));
        if !self.indexes.contains_key(component) {
            let index = self.prefix_of(component).map(|prefix| index(self.arrays, prefix));
            self.indexes.insert(component, index);
        }
        let Some(index) = &self.indexes[component] else {
            return Ok(self.selected.map(|_| Place::OtherComponent));
        };
        let Some(spans) = index.get(&spelled(name)) else { return Ok(None) };
        let Some(spans) = spans else {
            bail!(Ambiguous, "several layers of the base are spelled like {layer:?}")
        };
        let spans = spans.iter().map(|span| Span { tensor: [&span.tensor, key].concat(), ..span.clone() });
        let spans: Vec<_> = spans.collect();
        Ok(spans.iter().all(|span| self.arrays.contains_key(&span.tensor)).then_some(Place::File(spans)))
    }

    /// What the names of a component start with in the base.
    fn prefix_of(&mut self, component: &'static Component) -> Option<&'static str> {
        let is_used = |prefix: &&str| self.arrays.keys().any(|name| name.starts_with(prefix));
        let prefix_of = |component: &Component| component.prefixes().iter().copied().find(is_used);
        if let Some(selected) = self.selected {
            return component.prefixes().contains(&selected).then_some("");
        }
        if Component::all().iter().any(|component| prefix_of(component).is_some()) {
            return prefix_of(component);
        }
        // Two text encoders have the same names, and a lone model cannot be both.
        (*self.taken_for.get_or_insert(component) == component).then_some("")
    }
}

/// A layer of the base.
struct Stored<'a> {
    /// Within its component.
    name: &'a str,
    stem: &'a str,
    shape: &'a [usize],
}

impl Stored<'_> {
    fn span(&self, rows: Option<Range<usize>>) -> Span {
        Span { tensor: self.stem.to_owned(), rows }
    }

    /// Both names have the same halves, in the other order.
    fn swapped(&self) -> Spans {
        let rows = self.shape.first().copied().unwrap_or(0);
        vec![self.span(Some(rows / 2..rows)), self.span(Some(0..rows / 2))]
    }

    /// Each part of a fused layer is square, except that the last takes the rest.
    fn part(&self, number: usize, count: usize) -> Option<Spans> {
        let &[rows, width] = self.shape else { return None };
        let start = number.checked_mul(width).filter(|&start| start < rows)?;
        Some(vec![self.span(Some(start..if number + 1 == count { rows } else { rows.min(start + width) }))])
    }
}

fn index(arrays: &Arrays, prefix: &str) -> Index {
    let layers = arrays.iter().filter_map(|(tensor, array)| {
        let stem = tensor.strip_suffix("weight")?;
        let name = stem.strip_prefix(prefix)?.strip_suffix(['.', '_'])?;
        Some((name, Stored { name, stem, shape: array.view.shape() }))
    });
    let layers: HashMap<_, _> = layers.collect();
    let mut index = Index::default();
    for layer in layers.values() {
        let place = Some(vec![layer.span(None)]);
        index.entry(spelled(layer.name)).and_modify(|twice| *twice = None).or_insert(place);
    }
    let rows = equivalents(&|name| layers.contains_key(name));
    for layer in layers.values() {
        for (name, place) in rows.iter().flat_map(|row| other_names(row, layer, &layers)) {
            index.entry(spelled(&name)).or_insert(Some(place));
        }
    }
    index
}

/// The names that `row` gives to `layer`, to its parts, or to the fused layer that it is the first part of.
fn other_names(
    row: &Equivalent,
    layer: &Stored<'_>,
    layers: &HashMap<&str, Stored<'_>>,
) -> Vec<(String, Spans)> {
    let place =
        |layer: &Stored<'_>| if row.swaps_halves() { layer.swapped() } else { vec![layer.span(None)] };
    if let Some(names) = row.in_diffusers(layer.name) {
        let count = names.len();
        let part = |number| if count == 1 { Some(place(layer)) } else { layer.part(number, count) };
        return names
            .into_iter()
            .enumerate()
            .filter_map(|(number, name)| Some((name, part(number)?)))
            .collect();
    }
    let fused = row.original_of(layer.name).and_then(|original| {
        let parts = row.in_diffusers(&original)?;
        let places: Option<Vec<_>> = parts.iter().map(|part| layers.get(part.as_str()).map(place)).collect();
        Some((original, places?.concat()))
    });
    fused.into_iter().collect()
}
