use std::fmt;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// Things by name, in file order.
#[derive(Clone)]
pub struct Map<T>(pub(crate) IndexMap<Box<str>, T, RandomState>);

impl<T> Map<T> {
    /// The one with this name.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.get(name)
    }

    /// Each with its name.
    pub fn iter(&self) -> MapIter<'_, T> {
        MapIter(self.0.iter())
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for Map<T> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<T: fmt::Debug> fmt::Debug for Map<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'m, T> IntoIterator for &'m Map<T> {
    type Item = (&'m str, &'m T);
    type IntoIter = MapIter<'m, T>;

    fn into_iter(self) -> MapIter<'m, T> {
        self.iter()
    }
}

/// The iterator of a [`Map`].
#[derive(Debug)]
pub struct MapIter<'m, T>(indexmap::map::Iter<'m, Box<str>, T>);

impl<'m, T> Iterator for MapIter<'m, T> {
    type Item = (&'m str, &'m T);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(name, item)| (&**name, item))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> Clone for MapIter<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> ExactSizeIterator for MapIter<'_, T> {}
