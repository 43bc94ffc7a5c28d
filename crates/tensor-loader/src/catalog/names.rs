//! Dotted names that remember their keys, since a key may itself hold dots.

use std::fmt::{Display, Write};

/// The keys that lead to the value being listed.
#[derive(Clone, Default)]
pub(crate) struct KeyPath {
    text: String,
    key_ends: Vec<usize>,
}

/// A number of keys to go back to.
#[derive(Clone, Copy)]
pub(crate) struct Mark(usize);

impl KeyPath {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn depth(&self) -> usize {
        self.key_ends.len()
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark(self.depth())
    }

    pub(crate) fn restore(&mut self, mark: Mark) {
        self.key_ends.truncate(mark.0);
        self.text.truncate(self.key_ends.last().copied().unwrap_or(0));
    }

    pub(crate) fn pop(&mut self) {
        self.restore(Mark(self.depth().saturating_sub(1)));
    }

    /// The name without its first `keys` keys.
    pub(crate) fn text_after(&self, keys: usize) -> &str {
        let end = self.key_ends.iter().take(keys).next_back().copied().unwrap_or(0);
        self.text.get(end + usize::from(end > 0)..).unwrap_or_default()
    }

    /// The name of what is called `name` from here.
    pub(crate) fn joined(&self, name: &str) -> String {
        let dot = if self.text.is_empty() || name.is_empty() { "" } else { "." };
        [&self.text, dot, name].concat()
    }

    pub(crate) fn push(&mut self, key: impl Display) {
        if !self.text.is_empty() {
            self.text.push('.');
        }
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{key}");
        self.key_ends.push(self.text.len());
    }
}

/// The names of all tensors in two buffers, so that a million names are not a million allocations.
#[derive(Default)]
pub(crate) struct Names {
    text: String,
    /// For each name, where its keys end within it.
    key_ends: Vec<usize>,
    /// For each name, where it ends in the two buffers.
    ends: Vec<[usize; 2]>,
}

#[derive(Clone, Copy)]
pub(crate) struct Name(u32);

impl Names {
    /// `suffix` tells apart equal names, and belongs to no key.
    pub(crate) fn add(&mut self, path: &KeyPath, suffix: &str) -> Name {
        self.text.extend([&path.text, suffix]);
        self.key_ends.extend(&path.key_ends);
        self.ends.push([self.text.len(), self.key_ends.len()]);
        Name(self.ends.len() as u32 - 1)
    }

    /// Keeps the first `len` names.
    pub(super) fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        let [text, keys] = self.ends.last().copied().unwrap_or_default();
        self.text.truncate(text);
        self.key_ends.truncate(keys);
    }

    fn bounds(&self, name: Name, buffer: usize) -> std::ops::Range<usize> {
        let index = name.0 as usize;
        index.checked_sub(1).map_or(0, |previous| self.ends[previous][buffer])..self.ends[index][buffer]
    }

    pub(crate) fn text(&self, name: Name) -> &str {
        &self.text[self.bounds(name, 0)]
    }

    pub(crate) fn keys(
        &self,
        name: Name,
    ) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator + Clone {
        let (text, ends) = (self.text(name), &self.key_ends[self.bounds(name, 1)]);
        (0..ends.len()).map(move |index| {
            let previous = index.checked_sub(1).map_or(0, |previous| ends[previous]);
            &text[previous + usize::from(previous > 0)..ends[index]]
        })
    }
}
