use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Tensor;

/// The distinct views among some tensors, numbered in the order in which they come.
#[derive(Default)]
pub(crate) struct Views<'t> {
    pub(crate) distinct: Vec<&'t Tensor>,
    /// Each view's number, and 32 bits of the hash of its identity. Identities are large, so they are not
    /// kept: one is worked out again when a hash matches.
    numbers: HashTable<[u32; 2]>,
    hasher: RandomState,
}

impl<'t> Views<'t> {
    pub(crate) fn number(&mut self, tensor: &'t Tensor) -> usize {
        let Self { distinct, numbers, hasher } = self;
        let identity = tensor.view().identity();
        let hash = hasher.hash_one(&identity) as u32;
        // The table uses both ends of a hash.
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_same = |&[number, other]: &[u32; 2]| {
            other == hash && distinct[number as usize].view().identity() == identity
        };
        let entry = numbers.entry(spread(hash), is_same, |&[_, hash]| spread(hash));
        let add = || {
            distinct.push(tensor);
            [distinct.len() as u32 - 1, hash]
        };
        entry.or_insert_with(add).get()[0] as usize
    }
}
