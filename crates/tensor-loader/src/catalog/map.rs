use std::fmt;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, UnwindSafe};
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// Things by name, in file order.
#[derive(Clone)]
pub struct Map<T>(pub(crate) IndexMap<Box<str>, Slot<T>, RandomState>);

type Make<T> = Box<dyn FnOnce() -> T + Send + UnwindSafe>;

/// An item of a [`Map`], which may be made only when it is first asked for.
#[derive(Clone)]
pub(crate) enum Slot<T> {
    Ready(T),
    #[cfg_attr(not(feature = "gguf"), allow(dead_code))]
    Lazy(Arc<LazyLock<T, Make<T>>>),
}

impl<T> Slot<T> {
    #[cfg_attr(not(feature = "gguf"), allow(dead_code))]
    pub(crate) fn lazy(make: impl FnOnce() -> T + Send + 'static) -> Self {
        Self::Lazy(Arc::new(LazyLock::new(Box::new(AssertUnwindSafe(make)))))
    }
}

impl<T> From<T> for Slot<T> {
    fn from(item: T) -> Self {
        Self::Ready(item)
    }
}

impl<T> Deref for Slot<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Ready(item) => item,
            Self::Lazy(item) => item,
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Slot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T> Map<T> {
    /// The one with this name.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.get(name).map(Slot::deref)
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
pub struct MapIter<'m, T>(indexmap::map::Iter<'m, Box<str>, Slot<T>>);

impl<'m, T> Iterator for MapIter<'m, T> {
    type Item = (&'m str, &'m T);

    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.0.nth(skipped).map(|(name, item)| (&**name, &**item))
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
