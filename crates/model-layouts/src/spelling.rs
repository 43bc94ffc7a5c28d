//! Renames between the spellings of one class: old files, the Hub's files, and the module.

use crate::pattern::{Pattern, below, joined};
use crate::table::Row;

/// Replaces the start of a name.
#[derive(Clone, Debug)]
struct Rename {
    from: Pattern,
    to: Pattern,
    /// Some names that it fits are right as they are in the other spelling, so only the whole model tells.
    is_doubtful: bool,
}

#[derive(Clone, Debug, Default)]
struct Renames(Vec<Rename>);

impl Renames {
    fn add(&mut self, from: &Pattern, to: &Pattern, is_doubtful: bool) {
        let at = self.0.partition_point(|known| known.from.precision() >= from.precision());
        self.0.insert(at, Rename { from: from.clone(), to: to.clone(), is_doubtful });
    }

    fn apply(&self, name: &str, takes_doubtful: bool) -> String {
        match self.0.iter().find_map(|rename| Some((rename, rename.from.start_of(name)?))) {
            Some((rename, (numbers, rest))) if takes_doubtful || !rename.is_doubtful => {
                joined(&rename.to.filled(&numbers), rest)
            }
            _ => name.to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    /// Where a class with a head holds its base model.
    pub(crate) prefix: &'static str,
    has_head: bool,
    /// The first keys of the module's names, and those of its base model's behind the prefix.
    roots: Vec<Pattern>,
    /// What a file has of fusions. It keeps these names until it is fused, so they too have a place.
    members: Vec<Pattern>,
    old_ends: Vec<Row>,
    old_starts: Renames,
    loading: Renames,
    saving: Renames,
    /// The names at hand are a file's, not the module's.
    is_of_file: bool,
    /// The names at hand are the base model's alone.
    is_headless: bool,
}

impl Spelling {
    pub(crate) fn new(prefix: &'static str, has_head: bool) -> Self {
        Self { prefix, has_head, ..Self::default() }
    }

    /// What `$` stands for in the table.
    pub(crate) fn base(&self) -> &'static str {
        if self.has_head { self.prefix } else { "" }
    }

    pub(crate) fn read(&mut self, kind: &str, words: &[&'static str]) -> Option<()> {
        let base = self.base();
        let patterns: Vec<_> = words.iter().map(|word| Pattern::new(word, base)).collect();
        let is_doubtful = kind.ends_with('?');
        match (kind.trim_end_matches('?'), &*patterns) {
            ("roots", _) => self.roots.extend(patterns),
            ("ending", [_, _]) => self.old_ends.push((words[0], words[1])),
            ("old", [old, new]) => self.old_starts.add(old, new, false),
            (kind @ ("rename" | "load" | "save"), [file, module]) => {
                if kind != "save" {
                    self.loading.add(file, module, is_doubtful);
                }
                if kind != "load" {
                    self.saving.add(module, file, is_doubtful);
                }
            }
            _ => return None,
        }
        Some(())
    }

    pub(crate) fn add_members(&mut self, names: &[Pattern]) {
        let strays: Vec<_> =
            names.iter().filter(|name| !self.has_root(&name.text().replace(['#', '@'], "0"))).collect();
        self.members.extend(strays.into_iter().map(Pattern::layer));
    }

    pub(crate) fn is_stray_member(&self, name: &str) -> bool {
        self.members.iter().any(|member| member.start_of(name).is_some())
    }

    pub(crate) fn renames(&self) -> bool {
        !self.loading.0.is_empty()
    }

    /// Forgets how the names within the layer `part` are spelled, but not where that layer is.
    pub(crate) fn forget_within(&mut self, part: &str) {
        let is_outside = |pattern: &Pattern| below(pattern.text(), part).is_none_or(str::is_empty);
        self.loading.0.retain(|rename| is_outside(&rename.to));
        self.saving.0.retain(|rename| is_outside(&rename.from));
    }

    /// Settles by all of a model's names what one name cannot tell.
    pub(crate) fn fit<'n>(&mut self, mut names: impl Iterator<Item = &'n str> + Clone) {
        (self.is_of_file, self.is_headless) = (false, false);
        if self.has_head {
            let is_prefixed = |name| below(&self.loaded(name), self.prefix).is_some();
            self.is_headless = !names.clone().any(is_prefixed)
                && names.clone().any(|name| below(&self.in_module(name), self.prefix).is_some());
        }
        if self.loading.0.iter().chain(&self.saving.0).any(|rename| rename.is_doubtful) {
            self.is_of_file = names.any(|name| {
                let name = self.beside_rules(name).0;
                self.loading.apply(&name, false) != name
            });
        }
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = &str> {
        self.roots.iter().map(Pattern::text)
    }

    pub(crate) fn has_root(&self, name: &str) -> bool {
        self.roots.iter().any(|root| root.start_of(name).is_some()) || self.is_stray_member(name)
    }

    fn loaded(&self, name: &str) -> String {
        let old_end = self.old_ends.iter().find_map(|(old, new)| {
            Some(
                [name.strip_suffix(old).filter(|start| start.is_empty() || start.ends_with('.'))?, new]
                    .concat(),
            )
        });
        let name = self.old_starts.apply(old_end.as_deref().unwrap_or(name), true);
        self.loading.apply(&name, self.is_of_file)
    }

    /// `name` with the base prefix added or removed, if only that gives it a place in this class.
    fn beside_rules(&self, name: &str) -> (String, Prefixing) {
        let has_place = |name: &str| self.has_root(&self.loaded(name));
        if !self.prefix.is_empty() && !has_place(name) {
            let prefixed = joined(self.prefix, name);
            if self.has_head
                && (has_place(&prefixed) || self.is_headless && below(name, self.prefix).is_none())
            {
                return (prefixed, Prefixing::Added);
            }
            if let Some(rest) = below(name, self.prefix).filter(|rest| !self.has_head && !rest.is_empty()) {
                return (rest.to_owned(), Prefixing::Removed);
            }
        }
        (name.to_owned(), Prefixing::Unchanged)
    }

    pub(crate) fn in_module(&self, name: &str) -> String {
        let loaded = self.loaded(name);
        if self.has_root(&loaded) { loaded } else { self.loaded(&self.beside_rules(name).0) }
    }

    /// `name` must be the module's.
    pub(crate) fn saved(&self, name: &str) -> String {
        self.saving.apply(name, true)
    }

    /// Leaves what is already a file's spelling, and the base prefix or its lack. `within` first respells
    /// what lies in a part.
    pub(crate) fn in_file(&self, name: &str, within: impl Fn(String) -> String) -> String {
        let (name, prefixing) = self.beside_rules(name);
        let saved = self.saving.apply(&within(name), !self.is_of_file);
        match prefixing {
            Prefixing::Unchanged => saved,
            Prefixing::Added => below(&saved, self.prefix).unwrap_or(&saved).to_owned(),
            Prefixing::Removed => joined(self.prefix, &saved),
        }
    }
}

enum Prefixing {
    Unchanged,
    Added,
    Removed,
}
