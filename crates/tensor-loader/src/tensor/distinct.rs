//! Tied weights: one view under several names.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Tensor;
use crate::view::View;

/// For each tensor, the position of the first one that it is tied to, or else its own.
///
/// ```
/// use tensor_loader::{Tensor, ties};
///
/// let [embedding, norm] = ["embed", "norm"].map(|name| Tensor::from_slice(name, &[1u8], &[1]).unwrap());
/// assert_eq!(ties([&embedding, &norm, &embedding.with_name("head")]), [0, 1, 0]);
/// ```
pub fn ties<'t>(tensors: impl IntoIterator<Item = &'t Tensor>) -> Vec<usize> {
    ties_of_views(tensors.into_iter().map(Tensor::view))
}

pub(crate) fn ties_of_views<'v>(views: impl Iterator<Item = &'v View>) -> Vec<usize> {
    let (mut numbering, mut firsts) = (Views::by(|view| view), Vec::new());
    let first = |(position, view): (usize, &'v View)| {
        let number = numbering.number(view);
        if number == firsts.len() {
            firsts.push(position);
        }
        // Empty tensors can lie at one place by chance.
        if view.len() == 0 { position } else { firsts[number] }
    };
    views.enumerate().map(first).collect()
}

/// The distinct views among some tensors, numbered in the order in which they come.
pub(crate) struct Views<'t, T = Tensor> {
    pub(crate) distinct: Vec<&'t T>,
    view_of: fn(&T) -> &View,
    /// Each view's number, and 32 bits of the hash of its identity. Identities are large, so they are not
    /// kept: one is worked out again when a hash matches.
    numbers: HashTable<[u32; 2]>,
    hasher: RandomState,
}

impl Default for Views<'_> {
    fn default() -> Self {
        Self::by(Tensor::view)
    }
}

impl<'t, T> Views<'t, T> {
    fn by(view_of: fn(&T) -> &View) -> Self {
        Self { distinct: Vec::new(), view_of, numbers: HashTable::new(), hasher: RandomState::default() }
    }

    pub(crate) fn number(&mut self, tensor: &'t T) -> usize {
        let Self { distinct, view_of, numbers, hasher } = self;
        let identity = view_of(tensor).identity();
        let hash = hasher.hash_one(&identity) as u32;
        // The table uses both ends of a hash.
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_same = |&[number, other]: &[u32; 2]| {
            other == hash && view_of(distinct[number as usize]).identity() == identity
        };
        let entry = numbers.entry(spread(hash), is_same, |&[_, hash]| spread(hash));
        let add = || {
            distinct.push(tensor);
            [distinct.len() as u32 - 1, hash]
        };
        entry.or_insert_with(add).get()[0] as usize
    }
}
