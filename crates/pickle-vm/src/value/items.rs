use std::fmt;
use std::iter::FusedIterator;

use crate::arena::Arena;
use crate::{Id, Value};

/// The items of a container: an iterator that can also be indexed, and is free to clone.
#[derive(Clone)]
pub struct Items<'p> {
    arena: &'p Arena<'p>,
    ids: &'p [Id],
}

impl<'p> Items<'p> {
    pub(crate) fn new(arena: &'p Arena<'p>, ids: &'p [Id]) -> Self {
        Self { arena, ids }
    }

    pub(crate) fn ids(&self) -> &'p [Id] {
        self.ids
    }

    /// Whether no item is left.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// The item `index` places ahead.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Value<'p>> {
        self.ids.get(index).map(|&id| Value::new(self.arena, id))
    }

    /// The next `N` items, if there are at least that many.
    #[inline]
    pub fn first_chunk<const N: usize>(&self) -> Option<[Value<'p>; N]> {
        self.ids.first_chunk().map(|ids: &[Id; N]| ids.map(|id| Value::new(self.arena, id)))
    }
}

impl<'p> Iterator for Items<'p> {
    type Item = Value<'p>;

    #[inline]
    fn next(&mut self) -> Option<Value<'p>> {
        let (&id, rest) = self.ids.split_first()?;
        self.ids = rest;
        Some(Value::new(self.arena, id))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.ids.len(), Some(self.ids.len()))
    }
}

impl DoubleEndedIterator for Items<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (&id, rest) = self.ids.split_last()?;
        self.ids = rest;
        Some(Value::new(self.arena, id))
    }
}

impl ExactSizeIterator for Items<'_> {}

impl FusedIterator for Items<'_> {}

impl fmt::Debug for Items<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} items>", self.len())
    }
}
