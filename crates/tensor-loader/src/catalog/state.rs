//! What only a state dict shows. Readers note it beside the listing, and `state_dict()` applies it.

use super::{Array, Builder, Map, Role, Value};
use crate::Result;

/// Looking a name up costs its length for each of its keys, so only this many keys can be respelled.
pub(crate) const MOST_RESPELLED_KEYS: usize = 256;

/// Each map goes by names in the listing.
#[derive(Clone, Default)]
pub(crate) struct StateNotes {
    /// How a state dict spells the last key of a name. Empty if the key leaves no trace.
    pub(crate) keys: Map<String>,
    pub(crate) tensors: Map<UnlistedTensor>,
    /// What a state dict's `_metadata` says of each module, such as `{"version": 2}`.
    pub(crate) modules: Map<Setting>,
}

/// A tensor that a state dict has and the file does not, such as a second name for a tied weight.
#[derive(Clone)]
pub(crate) struct UnlistedTensor {
    pub(crate) array: Array,
    /// How many bytes at the end of its name are its key in the state dict.
    pub(crate) key_len: usize,
    /// It is the second name of a listed tensor, by a note in the header.
    pub(crate) is_tie: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting {
    Value(Value),
    Dict(Vec<(String, Setting)>),
}

impl Builder {
    /// Notes that a state dict spells the current key as `key`, or leaves it out if that is empty.
    pub(crate) fn respell_key(&mut self, key: &str) -> Result<()> {
        if self.path.depth() > MOST_RESPELLED_KEYS {
            return Ok(());
        }
        self.add_note(|notes| &mut notes.state.keys, key.to_owned(), key.len())
    }

    /// Notes that a state dict leaves out all but the first `kept` keys of the current path.
    pub(crate) fn hide_keys_after(&mut self, kept: usize) -> Result<()> {
        let whole = self.path.clone();
        while self.path.depth() > kept {
            self.respell_key("")?;
            self.path.pop();
        }
        self.path = whole;
        Ok(())
    }

    /// Adds a tensor under the current path to the state dict, but not to the listing.
    pub(crate) fn add_unlisted_tensor(&mut self, array: Array) -> Result<()> {
        self.add_unlisted(array, false)
    }

    fn add_unlisted(&mut self, array: Array, is_tie: bool) -> Result<()> {
        let holder_keys = match self.role {
            Role::Attribute => return Ok(()),
            Role::State { module_keys: keys } | Role::Part { holder_keys: keys } => keys.into(),
            Role::Free => self.path.depth().saturating_sub(1),
        };
        let key_len = self.path.text_after(holder_keys).len();
        self.add_note(|notes| &mut notes.state.tensors, UnlistedTensor { array, key_len, is_tie }, 0)
    }

    /// Gives the tensor `kept` the name `dropped` too in the state dict, if there is such a tensor.
    pub(crate) fn add_tied_name(&mut self, dropped: &str, kept: &str) -> Result<()> {
        let Some(position) = self.position(&self.path.joined(kept)) else { return Ok(()) };
        let array = self.entries[position as usize].array.clone();
        self.under(dropped, |this| this.add_unlisted(array, true))
    }

    /// The text within `settings` is charged by whoever makes it.
    pub(crate) fn add_module_settings(&mut self, settings: Setting) -> Result<()> {
        self.add_note(|notes| &mut notes.state.modules, settings, 0)
    }
}
