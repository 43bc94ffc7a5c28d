use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::map::Slot;
use super::tree::Reading;
use super::{
    Array, Catalog, Entry, Index, KeyPath, Map, Names, Notes, Role, Skipped, SkippedBytes, Table, Value,
};
use crate::container::{Folder, SideFile};
use crate::context::Context;
use crate::source::Bytes;
use crate::{Error, Format, Limit, Result};

/// What one entry costs in [`Limit::Steps`], beside the step that reached it.
const STEPS_PER_ENTRY: usize = 2;

pub(super) const CHARGED: [Limit; 2] = [Limit::Steps, Limit::NameBytes];

/// Collects what format readers find. Everything is added under the current [`path`](Self::path), and is
/// charged to the limits, so that no reader can forget them.
pub(crate) struct Builder {
    pub(crate) context: Arc<Context>,
    pub(crate) path: KeyPath,
    pub(crate) role: Role,
    pub(crate) notes: Notes,
    /// While scanning: where each pickle that a reader evaluates starts.
    pub(crate) pickles: Option<Arc<Mutex<Vec<Bytes>>>>,
    pub(crate) reading: Reading,
    format: Option<Format>,
    pub(super) names: Names,
    pub(super) entries: Vec<Entry>,
    pub(super) index: Index,
    /// The last suffix given to a name that repeats: of tensors, and of everything else.
    pub(super) last_suffixes: [HashMap<String, usize>; 2],
    nesting: u64,
    is_charged: bool,
    /// Its own share of what the context has spent, since several builders can work side by side.
    pub(super) spent: [AtomicUsize; 2],
}

/// The first of ``, `#2`, `#3`… that makes `name` new.
fn free_suffix(last: &mut HashMap<String, usize>, name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    if !is_taken(name) {
        return String::new();
    }
    let number = last.entry(name.to_owned()).or_insert(1);
    loop {
        *number += 1;
        if !is_taken(&format!("{name}#{number}")) {
            return format!("#{number}");
        }
    }
}

impl Builder {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            path: KeyPath::default(),
            role: Role::Free,
            notes: Notes::default(),
            pickles: None,
            reading: Reading::Names,
            format: None,
            names: Names::default(),
            entries: Vec::new(),
            index: Index::default(),
            last_suffixes: Default::default(),
            nesting: 0,
            is_charged: true,
            spent: Default::default(),
        }
    }

    /// For tensors that were charged when they were read.
    pub(crate) fn uncharged(context: &Arc<Context>, format: Format) -> Self {
        Self { format: Some(format), is_charged: false, ..Self::new(context) }
    }

    /// For a step that keeps all notes of `catalog`, and adds its tensors anew.
    pub(crate) fn editing(catalog: &Catalog) -> Self {
        let notes = Notes { file: None, ..catalog.notes.clone() };
        Self { notes, ..Self::uncharged(&catalog.table.context, catalog.format) }
    }

    /// For a selection from `catalog`, which [adds](Self::add_notes) the notes that go by name anew.
    pub(crate) fn selecting_from(catalog: &Catalog) -> Self {
        let Notes {
            origin,
            files,
            folders,
            notices,
            part,
            globals,
            typed_header,
            is_state_dict,
            is_renamed,
            inputs,
            ..
        } = &catalog.notes;
        let notes = Notes {
            origin: origin.clone(),
            files: files.clone(),
            folders: folders.clone(),
            notices: notices.clone(),
            part: part.clone(),
            globals: globals.clone(),
            typed_header: typed_header.clone(),
            is_state_dict: *is_state_dict,
            is_renamed: *is_renamed,
            inputs: inputs.clone(),
            ..Notes::default()
        };
        Self { notes, ..Self::uncharged(&catalog.table.context, catalog.format) }
    }

    /// For a part of the input whose entries the caller sorts out itself.
    pub(crate) fn for_part(&self) -> Self {
        Self { nesting: self.nesting, pickles: self.pickles.clone(), ..Self::new(&self.context) }
    }

    /// The outermost reader that names a format decides. Says whether that is this one.
    pub(crate) fn set_format(&mut self, format: Format) -> bool {
        let is_first = self.format.is_none();
        self.format.get_or_insert(format);
        is_first
    }

    /// Runs `read` with one more key on the path.
    pub(crate) fn under<T>(&mut self, key: impl Display, read: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.path.mark();
        self.path.push(key);
        let result = read(self);
        self.path.restore(mark);
        result
    }

    /// As [`under`](Self::under), except that the empty name stays where it is.
    pub(crate) fn under_name<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        if name.is_empty() { read(self) } else { self.under(name, read) }
    }

    /// Runs `read` on an archive, a stream or a pickle that lies within another.
    pub(crate) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.context.check(Limit::Archives, self.nesting + 1)?;
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    #[inline]
    pub(crate) fn charge(&self, steps: usize, bytes: usize) -> Result<()> {
        if self.is_charged {
            for ((limit, amount), spent) in CHARGED.into_iter().zip([steps, bytes]).zip(&self.spent) {
                self.context.charge(limit, amount)?;
                spent.store(spent.load(Relaxed).saturating_add(amount), Relaxed);
            }
        }
        Ok(())
    }

    /// The steps and the bytes that it has charged.
    #[inline]
    pub(crate) fn spent(&self) -> [usize; 2] {
        self.spent.each_ref().map(|spent| spent.load(Relaxed))
    }

    /// Says that `error` concerns the value at the current path.
    pub(crate) fn here(&self, error: Error) -> Error {
        match self.path.text() {
            "" => error,
            name => error.at(format_args!("{:?}", name.chars().take(200).collect::<String>())),
        }
    }

    pub(crate) fn reserve_tensors(&mut self, count: usize) {
        self.entries.reserve(count);
        self.index.reserve(count, |position| self.names.text(self.entries[position as usize].name));
    }

    pub(crate) fn position(&self, name: &str) -> Option<u32> {
        self.index.find(name, |position| self.names.text(self.entries[position as usize].name))
    }

    /// How many arrays were listed so far, as tensors or as skipped.
    pub(crate) fn array_count(&self) -> usize {
        self.entries.len() + self.notes.skipped.len()
    }

    /// An array that is the root needs a name.
    pub(crate) fn name_root_array(&mut self) {
        if self.path.text().is_empty() {
            self.path.push("tensor");
        }
    }

    /// Runs `add` under the name that an array has here.
    pub(crate) fn as_array<T>(&mut self, add: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.path.mark();
        self.name_root_array();
        let added = add(self);
        self.path.restore(mark);
        added
    }

    pub(crate) fn add_tensor(&mut self, array: impl Into<Array>) -> Result<()> {
        let mut array = array.into();
        if let Some(previous) = self.entries.last() {
            array.view.share_layout(&previous.array.view);
        }
        self.as_array(|this| {
            let text = this.path.text();
            this.charge(STEPS_PER_ENTRY + array.view.shape().len(), text.len() + 8 * this.path.depth())?;
            let Ok(position) = u32::try_from(this.entries.len()) else {
                return Err(this.context.exceeded(Limit::Steps));
            };
            let name_at = |position: u32| this.names.text(this.entries[position as usize].name);
            let suffix = free_suffix(&mut this.last_suffixes[0], text, |name| {
                this.index.find(name, name_at).is_some()
            });
            this.entries.push(Entry { name: this.names.add(&this.path, &suffix), role: this.role, array });
            this.index.insert(position, |position| this.names.text(this.entries[position as usize].name));
            Ok(())
        })
    }

    /// Adds a tensor of another catalog, under these further keys.
    pub(crate) fn add_entry<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k str>,
        entry: &Entry,
        role: Role,
    ) -> Result<()> {
        let (mark, outer_role) = (self.path.mark(), std::mem::replace(&mut self.role, role));
        keys.for_each(|key| self.path.push(key));
        let added = self.add_tensor(entry.array.clone());
        self.path.restore(mark);
        self.role = outer_role;
        added
    }

    pub(super) fn add_note<T>(
        &mut self,
        map: fn(&mut Notes) -> &mut Map<T>,
        item: impl Into<Slot<T>>,
        bytes: usize,
    ) -> Result<()> {
        let text = self.path.text();
        self.charge(STEPS_PER_ENTRY, text.len() + bytes)?;
        let map = &mut map(&mut self.notes).0;
        let suffix = free_suffix(&mut self.last_suffixes[1], text, |name| map.contains_key(name));
        map.insert([text, &suffix].concat().into(), item.into());
        Ok(())
    }

    /// The items of a list are charged by whoever makes them, before they are all in memory.
    pub(crate) fn add_metadata(&mut self, value: Value) -> Result<()> {
        let bytes = value.text_len();
        self.add_note(|notes| &mut notes.metadata, value, bytes)
    }

    /// For a value that is made when it is first asked for. The caller has charged what it will take.
    #[cfg(feature = "gguf")]
    pub(crate) fn add_lazy_metadata(&mut self, make: impl FnOnce() -> Value + Send + 'static) -> Result<()> {
        self.add_note(|notes| &mut notes.metadata, Slot::lazy(make), 0)
    }

    pub(crate) fn add_class(&mut self, class: String) -> Result<()> {
        let bytes = class.len();
        self.add_note(|notes| &mut notes.classes, class, bytes)
    }

    pub(crate) fn add_alias(&mut self, target: &str) -> Result<()> {
        self.add_note(|notes| &mut notes.aliases, target.to_owned(), target.len())
    }

    /// Notes that the value at the current path is the one that is listed under `original`.
    pub(crate) fn add_reference(&mut self, original: String) -> Result<()> {
        let bytes = original.len();
        self.add_note(|notes| &mut notes.references, original, bytes)
    }

    pub(crate) fn add_file(&mut self, name: &str, file: SideFile) -> Result<()> {
        self.under(name, |this| this.add_note(|notes| &mut notes.files, file, 0))
    }

    /// Lists as side files all that no reader has opened.
    pub(crate) fn add_unopened(&mut self, folder: &mut Folder<'_>) -> Result<()> {
        folder
            .unopened()
            .into_iter()
            .try_for_each(|(position, name)| self.add_file(&name, folder.dismiss(position)?))
    }

    pub(crate) fn add_global(&mut self, name: String) -> Result<()> {
        self.charge(1, name.len())?;
        self.notes.globals.insert(name);
        Ok(())
    }

    pub(crate) fn skip(&mut self, reason: impl Display) -> Result<()> {
        self.skip_keeping(reason, None)
    }

    pub(crate) fn skip_keeping(&mut self, reason: impl Display, stored: Option<SkippedBytes>) -> Result<()> {
        self.as_array(|this| {
            let (name, reason) = (this.path.text().to_owned(), reason.to_string());
            this.charge(STEPS_PER_ENTRY, name.len() + reason.len())?;
            this.notes.skipped.push(Skipped { name, reason, stored });
            Ok(())
        })
    }

    /// Adds the notes whose names `rename` keeps, but for the side files. Metadata that
    /// is already there with the same value, as in every shard of a model, is not repeated.
    pub(crate) fn add_notes(&mut self, notes: &Notes, rename: impl Fn(&str) -> Option<&str>) -> Result<()> {
        fn kept<T>(map: &Map<T>, rename: impl Fn(&str) -> Option<&str>) -> impl Iterator<Item = (&str, &T)> {
            map.iter().filter_map(move |(name, item)| Some((rename(name)?, item)))
        }
        for (name, value) in notes.metadata.0.iter().filter_map(|(name, value)| Some((rename(name)?, value)))
        {
            if self.path.depth() > 0 || self.notes.metadata.get(name).is_none_or(|known| *known != **value) {
                let bytes = if let Slot::Ready(value) = value { value.text_len() } else { 0 };
                self.under_name(name, |this| {
                    this.add_note(|notes| &mut notes.metadata, value.clone(), bytes)
                })?;
            }
        }
        for (name, class) in kept(&notes.classes, &rename) {
            self.under_name(name, |this| this.add_class(class.clone()))?;
        }
        for (name, target) in kept(&notes.aliases, &rename) {
            if let Some(target) = rename(target) {
                self.under_name(name, |this| this.add_alias(target))?;
            }
        }
        let outer = self.path.clone();
        for (name, original) in kept(&notes.references, &rename) {
            self.under_name(name, |this| this.add_reference(outer.joined(original)))?;
        }
        for (name, key) in kept(&notes.state.keys, &rename) {
            self.under_name(name, |this| this.respell_key(key))?;
        }
        for (name, tensor) in kept(&notes.state.tensors, &rename) {
            self.under_name(name, |this| this.add_note(|notes| &mut notes.state.tensors, tensor.clone(), 0))?;
        }
        for (name, settings) in kept(&notes.state.modules, &rename) {
            // Each shard of a model may carry all of them.
            if self.notes.state.modules.get(&outer.joined(name)).is_none() {
                self.under_name(name, |this| this.add_module_settings(settings.clone()))?;
            }
        }
        for Skipped { name, reason, stored } in &notes.skipped {
            if let Some(name) = rename(name) {
                self.under_name(name, |this| this.skip_keeping(reason, stored.clone()))?;
            }
        }
        self.notes.globals.extend(notes.globals.iter().cloned());
        Ok(())
    }

    /// Adds all of a part that was read into a builder [`for_part`](Self::for_part), under the current path.
    pub(crate) fn absorb(&mut self, part: &Catalog) -> Result<()> {
        for entry in &part.table.entries {
            let role = entry.role.map_keys(|keys| keys + self.path.depth());
            self.add_entry(part.table.names.keys(entry.name), entry, role)?;
        }
        part.notes.files.iter().try_for_each(|(name, file)| self.add_file(name, file.clone()))?;
        self.notes.folders.extend(part.notes.folders.iter().map(|name| self.path.joined(name)));
        self.notes.notices.extend(part.notes.notices.iter().cloned());
        self.add_notes(&part.notes, |name| Some(name))
    }

    pub(crate) fn finish(self) -> Catalog {
        let table =
            Arc::new(Table { context: self.context, names: Arc::new(self.names), entries: self.entries });
        Catalog {
            format: self.format.unwrap_or(Format::Archive),
            table,
            index: self.index,
            notes: self.notes,
        }
    }
}
