//! Finds the tensor of the base that an adapter names.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::image::{self, Components};
use super::tensors::{Place, Span, Tensors};
use crate::Result;
use crate::derive::architecture::Architecture;
use crate::derive::layout::Arrays;
use crate::derive::merge::require_values;

/// A base without settings has few first words, each of which is tried.
const MAX_ROOTS: usize = 16;

pub(super) struct Places<'p> {
    pub(super) architecture: &'p Architecture,
    pub(super) stored: &'p Arrays,
    /// Under their stored names and under the module's.
    quantized: HashSet<String>,
    /// The first words of the stored names.
    roots: HashSet<&'p str>,
    /// The one first word that the adapter's names may have and the base's lack. Another would be another model.
    /// Empty if it is the prefix of a component.
    extra_root: OnceCell<String>,
    by_module_name: OnceCell<HashMap<String, &'p str>>,
    components: Components<'p>,
}

pub(super) fn root(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

impl<'p> Places<'p> {
    /// `origin` is what a selection has cut from the front of the stored names.
    pub(super) fn new(
        architecture: &'p Architecture,
        stored: &'p Arrays,
        origin: &str,
        quantized: &HashSet<String>,
    ) -> Self {
        Self {
            architecture,
            stored,
            quantized: quantized
                .iter()
                .flat_map(|name| [name.clone(), architecture.module_name(name)])
                .collect(),
            roots: stored.keys().filter_map(|name| Some(name.split_once('.')?.0)).collect(),
            extra_root: OnceCell::new(),
            by_module_name: OnceCell::new(),
            components: Components::new(stored, origin),
        }
    }

    pub(super) fn is_quantized(&self) -> bool {
        !self.quantized.is_empty()
    }

    /// Whether a tensor that the base lacks may be added: it belongs to a head, which is none of `heads`.
    pub(super) fn may_add(&self, name: &str, is_copy: bool, heads: &HashSet<String>) -> bool {
        match self.architecture.is_known() {
            true => {
                self.architecture.is_outside_base(name)
                    && !heads.contains(root(&self.architecture.module_name(name)))
            }
            false => is_copy && name.split_once('.').is_some_and(|(root, _)| !self.roots.contains(root)),
        }
    }

    /// Without a table, only the first word of a name can be told apart: either model may lack its head, and with it
    /// a word such as `transformer`.
    fn spellings(&self, name: &str) -> Vec<String> {
        if self.architecture.is_known() {
            return vec![name.to_owned(), self.architecture.module_name(name)];
        }
        let mut spellings = vec![name.to_owned()];
        if let Some((_, rest)) = name.split_once('.').filter(|(root, _)| !self.roots.contains(root)) {
            let roots = self.roots.iter().filter(|_| self.roots.len() <= MAX_ROOTS);
            let longer = roots.map(|root| format!("{root}.{name}"));
            let mut longer: Vec<_> = longer.filter(|name| self.stored.contains_key(name)).collect();
            spellings.extend(longer.pop().filter(|_| longer.is_empty()));
            // A lone model need not be the component that the first word names.
            spellings.extend((!image::names_component(name)).then(|| rest.to_owned()));
        }
        spellings
    }

    pub(super) fn in_module(&self, tensors: &Tensors, name: &str) -> Result<Option<String>> {
        let spellings = self.spellings(name);
        spellings.iter().try_for_each(|spelling| require_values(&self.quantized, spelling))?;
        let found = spellings.into_iter().find(|spelling| tensors.arrays().contains_key(spelling));
        Ok(found.filter(|found| match name.strip_suffix(found.as_str()) {
            Some(root) if !root.is_empty() && !self.architecture.is_known() => {
                self.extra_root.get_or_init(|| root.to_owned()) == root
            }
            _ => true,
        }))
    }

    pub(super) fn find(&mut self, tensors: &Tensors, name: &str) -> Result<Option<Place>> {
        if let Some(found) = self.in_module(tensors, name)? {
            return Ok(Some(Place::Module(found)));
        }
        let module_names =
            || self.stored.keys().map(|name| (self.architecture.module_name(name), &**name)).collect();
        if let Some(stored) =
            self.by_module_name.get_or_init(module_names).get(&self.architecture.module_name(name))
        {
            return Ok(Some(Place::File(vec![Span::whole(stored)])));
        }
        let place = self.components.find(name)?;
        if let Some(Place::File(spans)) = &place {
            if self.components.is_lone() && !self.extra_root.get_or_init(String::new).is_empty() {
                return Ok(None);
            }
            spans.iter().try_for_each(|span| require_values(&self.quantized, &span.tensor))?;
        }
        Ok(place)
    }

    /// As [`find`](Self::find), for a layer's weight or bias. An adapter with the file's own names was trained on the
    /// layer as the file has it, and the module may have its rows in another order.
    pub(super) fn find_layer(&mut self, tensors: &Tensors, name: &str) -> Result<Option<Place>> {
        Ok(match self.find(tensors, name)? {
            Some(Place::Module(found))
                if found != name
                    && self.stored.contains_key(name)
                    && tensors.tied(tensors.position(&found)?).len() == 1 =>
            {
                Some(Place::File(vec![Span::whole(name)]))
            }
            place => place,
        })
    }
}
