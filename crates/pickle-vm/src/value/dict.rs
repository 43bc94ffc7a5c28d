use std::borrow::Cow;
use std::fmt;
use std::iter::FusedIterator;

use super::equality::{Positions, are_surely_distinct, equals_int};
use crate::arena::Arena;
use crate::{Id, Value};

/// The entries of a `dict`.
///
/// The evaluator only records assignments. Repeated keys are resolved on reading, as Python resolves them:
/// the first gives the position and the last the value.
#[derive(Clone, Copy)]
pub struct Dict<'p> {
    arena: &'p Arena<'p>,
    keys_and_values: &'p [Id],
}

impl<'p> Dict<'p> {
    pub(crate) fn new(arena: &'p Arena<'p>, keys_and_values: &'p [Id]) -> Self {
        Self { arena, keys_and_values }
    }

    fn ids(self) -> impl DoubleEndedIterator<Item = [Id; 2]> {
        self.keys_and_values.chunks_exact(2).map(|pair| [pair[0], pair[1]])
    }

    /// Whether there is no entry.
    pub fn is_empty(self) -> bool {
        self.keys_and_values.is_empty()
    }

    /// The value under a string key. Searches linearly.
    pub fn get(self, key: &str) -> Option<Value<'p>> {
        self.find(|found| found == key)
    }

    /// The value under an integer key, such as those of an optimizer's state. As in Python, `1.0` and `True` are `1`.
    /// Searches linearly.
    pub fn get_int(self, key: i64) -> Option<Value<'p>> {
        self.find(|found| equals_int(found, key))
    }

    fn find(self, is_key: impl Fn(Value<'p>) -> bool) -> Option<Value<'p>> {
        let value = |id| Value::new(self.arena, id);
        self.ids().rfind(|[found, _]| is_key(value(*found))).map(|[_, found]| value(found))
    }

    /// The keys and values, in order. Looks at every key before it gives the first.
    pub fn iter(self) -> Pairs<'p> {
        if are_surely_distinct(self.assignments().map(|(key, _)| key)) {
            return self.assignments();
        }
        let (mut positions, mut resolved) = (Positions::default(), Vec::<[Id; 2]>::new());
        for [key, value] in self.ids() {
            match resolved.get_mut(positions.of(Value::new(self.arena, key))) {
                Some([_, earlier]) => *earlier = value,
                None => resolved.push([key, value]),
            }
        }
        Pairs { arena: self.arena, keys_and_values: Cow::Owned(resolved.into_flattened()), next: 0 }
    }

    /// Every assignment in order, also those that a later one overwrites. Costs nothing up front.
    pub fn assignments(self) -> Pairs<'p> {
        Pairs { arena: self.arena, keys_and_values: Cow::Borrowed(self.keys_and_values), next: 0 }
    }
}

impl<'p> IntoIterator for Dict<'p> {
    type Item = (Value<'p>, Value<'p>);
    type IntoIter = Pairs<'p>;

    fn into_iter(self) -> Pairs<'p> {
        self.iter()
    }
}

impl fmt::Debug for Dict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} assignments>", self.keys_and_values.len() / 2)
    }
}

/// The iterator of a [`Dict`].
#[derive(Clone)]
pub struct Pairs<'p> {
    arena: &'p Arena<'p>,
    keys_and_values: Cow<'p, [Id]>,
    next: usize,
}

impl<'p> Iterator for Pairs<'p> {
    type Item = (Value<'p>, Value<'p>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let [key, value] = *self.keys_and_values.get(self.next..)?.first_chunk()?;
        self.next += 2;
        Some((Value::new(self.arena, key), Value::new(self.arena, value)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = (self.keys_and_values.len() - self.next) / 2;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Pairs<'_> {}

impl FusedIterator for Pairs<'_> {}

impl fmt::Debug for Pairs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} pairs>", self.len())
    }
}
