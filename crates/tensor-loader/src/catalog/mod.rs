//! What an input holds, by name. Format readers add to a [`Builder`]; nothing here knows a format.

mod builder;
mod config;
mod map;
mod names;
mod part;
mod savepoint;
mod state;
mod table;
mod value;

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::IndexSet;

pub(crate) use self::builder::Builder;
pub(crate) use self::config::{Config, parse_json, read_json, without_bom};
pub use self::map::{Map, MapIter};
pub(crate) use self::names::{KeyPath, Mark, Name, Names};
pub use self::part::Part;
pub(crate) use self::state::{MOST_RESPELLED_KEYS, Setting, StateNotes};
pub(crate) use self::table::{Array, Entry, Extra, Role, Table};
pub use self::value::Value;
use crate::container::SideFile;
use crate::source::{Bytes, Region};
use crate::view::View;

/// The name of the format of an input that holds several.
pub(crate) const MIXED: &str = "archive";

pub(crate) struct Catalog {
    /// Its name in the table of formats.
    pub(crate) format: &'static str,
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

    /// What `name` is called in the whole input.
    pub(crate) fn whole_name(&self, name: &str) -> String {
        [&self.notes.origin, name].concat()
    }
}

/// Everything but the tensors.
#[derive(Default)]
pub(crate) struct Notes {
    /// What a selection has cut from the front of its names, with the separator.
    pub(crate) origin: String,
    pub(crate) metadata: Map<Value>,
    pub(crate) classes: Map<String>,
    pub(crate) aliases: Map<String>,
    pub(crate) references: Map<String>,
    pub(crate) state: StateNotes,
    pub(crate) files: Map<SideFile>,
    pub(crate) skipped: Vec<Skipped>,
    /// Set if the input is one rank's file of a split checkpoint.
    pub(crate) part: Option<Part>,
    pub(crate) globals: IndexSet<String, RandomState>,
    /// The file that all of this was read from, if it is just one, for a writer of the same format.
    pub(crate) file: Option<Region>,
    /// The header that the metadata came from, if its types are finer than those of a [`Value`].
    pub(crate) typed_header: Option<Bytes>,
}

/// Something in a file that holds data, but that cannot be given as a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    name: String,
    reason: String,
}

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
#[derive(Default)]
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
