//! What an adapter does to a model, whichever program wrote it.

use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::layer::{Layer, Scale};
use super::settings::Settings;
use crate::view::View;

#[derive(Default)]
pub(super) struct Adapter {
    /// By what the names of their tensors start with.
    pub(super) layers: IndexMap<String, Layer, RandomState>,
    pub(super) replacements: Vec<Replacement>,
    pub(super) trained_rows: Vec<TrainedRows>,
    /// Set for a folder of PEFT, whose settings speak of the whole model.
    pub(super) settings: Option<Rc<Settings>>,
}

/// A tensor that takes the place of the base's.
pub(super) struct Replacement {
    pub(super) name: String,
    pub(super) view: View,
    /// It was trained as a copy, which parts it from the tensors that it was tied to.
    pub(super) is_copy: bool,
}

/// Rows that take the place of some of an embedding's.
pub(super) struct TrainedRows {
    pub(super) tensor: String,
    /// `None` if the settings do not list the layer, as with one that is only tied to a listed one.
    pub(super) indices: Option<Vec<usize>>,
    pub(super) values: View,
}

impl Adapter {
    /// The layer of this name, which gets `scale` if it is new.
    pub(super) fn layer(&mut self, name: &str, scale: Scale) -> &mut Layer {
        self.layers.entry(name.to_owned()).or_insert_with(|| Layer::new(name, scale))
    }

    pub(super) fn replace(&mut self, name: &str, view: &View, is_copy: bool) {
        self.replacements.push(Replacement { name: name.to_owned(), view: view.clone(), is_copy });
    }

    pub(super) fn keeps_ties(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.keeps_ties)
    }
}
