//! What an input holds, by name. Format readers add to a [`Builder`]; nothing here knows a format.

mod builder;
mod config;
mod map;
mod names;
mod part;
mod savepoint;
mod state;
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
mod strings;
mod table;
pub(crate) mod tree;
mod value;

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::{IndexMap, IndexSet};

pub(crate) use self::builder::Builder;
pub(crate) use self::config::{Config, parse_json, read_json, without_bom};
pub use self::map::{Map, MapIter};
pub(crate) use self::names::{KeyPath, Mark, Name, Names};
pub use self::part::Part;
pub(crate) use self::state::{MOST_RESPELLED_KEYS, Setting, StateNotes, UnlistedTensor};
pub(crate) use self::table::{Array, Entry, Extra, Pairings, Role, Table};
pub use self::value::Value;
use crate::container::SideFile;
use crate::context::Context;
use crate::error::error;
use crate::source::{Bytes, Region};
use crate::view::View;
use crate::{Format, Notice, Result};

#[derive(Clone)]
pub(crate) struct Catalog {
    pub(crate) format: Format,
    pub(crate) table: Arc<Table>,
    index: Index,
    pub(crate) notes: Notes,
}

impl Catalog {
    /// Each tensor, with its name.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.table.entries.iter().map(|entry| (self.table.names.text(entry.name), &entry.array))
    }

    pub(crate) fn view(&self, name: &str) -> Option<&View> {
        self.position(name).map(|position| &self.table.entries[position as usize].array.view)
    }

    pub(crate) fn position(&self, name: &str) -> Option<u32> {
        self.index.find(name, |position| self.table.name(position))
    }

    /// A copy for a step to change, which is no longer the very file that was opened.
    pub(crate) fn edited(&self) -> Self {
        let mut copy = self.clone();
        copy.notes.file = None;
        copy
    }

    /// Visits each tensor, and then each that only a state dict would list.
    pub(crate) fn change_arrays(&mut self, mut change: impl FnMut(&mut Array)) {
        Arc::make_mut(&mut self.table).entries.iter_mut().for_each(|entry| change(&mut entry.array));
        for slot in self.notes.state.tensors.0.values_mut() {
            let mut unlisted = (**slot).clone();
            change(&mut unlisted.array);
            *slot = unlisted.into();
        }
    }

    /// Refuses one rank's file, whose tensors are no model.
    pub(crate) fn require_whole(&self) -> Result<()> {
        self.notes.part.as_ref().map_or(Ok(()), |part| Err(error!(InvalidArgument, "{part}")))
    }

    /// What `name` is called in the whole input.
    pub(crate) fn whole_name(&self, name: &str) -> String {
        [&self.notes.origin, name].concat()
    }
}

/// Everything but the tensors.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// What a selection has cut from the front of its names, with the separator.
    pub(crate) origin: String,
    pub(crate) metadata: Map<Value>,
    pub(crate) classes: Map<String>,
    pub(crate) aliases: Map<String>,
    pub(crate) references: Map<String>,
    pub(crate) state: StateNotes,
    pub(crate) files: Map<SideFile>,
    /// The subfolders whose files are not listed.
    pub(crate) folders: Vec<String>,
    pub(crate) skipped: Vec<Skipped>,
    /// What opening and each step since left out or changed.
    pub(crate) notices: Vec<Notice>,
    /// Set if the input is one rank's file of a split checkpoint.
    pub(crate) part: Option<Part>,
    pub(crate) globals: IndexSet<String, RandomState>,
    /// The file that all of this was read from, if it is just one, for a writer of the same format.
    pub(crate) file: Option<Region>,
    /// The header that the metadata came from, if its types are finer than those of a [`Value`].
    pub(crate) typed_header: Option<Bytes>,
    /// Set by `state_dict()`: the tensors are all that `load_state_dict` would take.
    pub(crate) is_state_dict: bool,
    /// Set by `renamed()`: the names no longer show which dict of the file a tensor lay in.
    pub(crate) is_renamed: bool,
    /// Further inputs that steps have taken tensors from, by their addresses.
    pub(crate) inputs: IndexMap<usize, Arc<Context>, RandomState>,
}

impl Notes {
    pub(crate) fn add_input(&mut self, input: &Arc<Context>) {
        self.inputs.entry(Arc::as_ptr(input).addr()).or_insert_with(|| input.clone());
    }
}

/// Something in a file that holds data, but that cannot be given as a tensor.
#[derive(Clone)]
pub struct Skipped {
    pub(crate) name: String,
    reason: String,
    /// Set if a file of the same format can take it as it is.
    pub(crate) stored: Option<SkippedBytes>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "gguf"), allow(dead_code))]
pub(crate) struct SkippedBytes {
    pub(crate) bytes: Array,
    /// How many tensors came before it.
    pub(crate) after: usize,
}

// Nothing that a caller can reach through it changes.
impl std::panic::UnwindSafe for Skipped {}
impl std::panic::RefUnwindSafe for Skipped {}

impl std::fmt::Debug for Skipped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Skipped").field("name", &self.name).field("reason", &self.reason).finish()
    }
}

impl PartialEq for Skipped {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.reason) == (&other.name, &other.reason)
    }
}

impl Eq for Skipped {}

impl Skipped {
    /// The name that it would have had.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why it cannot be read.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// Finds tensors by name. It holds positions only, since the names already lie in one buffer.
#[derive(Clone, Default)]
struct Index {
    positions: HashTable<u32>,
    hasher: RandomState,
}

impl Index {
    fn find<'n>(&self, name: &str, name_at: impl Fn(u32) -> &'n str) -> Option<u32> {
        self.positions.find(self.hasher.hash_one(name), |&position| name_at(position) == name).copied()
    }

    fn insert<'n>(&mut self, position: u32, name_at: impl Fn(u32) -> &'n str) {
        let hash = |&position: &u32| self.hasher.hash_one(name_at(position));
        self.positions.insert_unique(hash(&position), position, hash);
    }

    fn reserve<'n>(&mut self, more: usize, name_at: impl Fn(u32) -> &'n str) {
        self.positions.reserve(more, |&position| self.hasher.hash_one(name_at(position)));
    }
}
