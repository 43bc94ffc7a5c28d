use foldhash::HashMap;

use crate::{ErrorKind, Id};

/// Python fills slots in order, from 0 or (Python 2's `cPickle`) from 1. Any other slot is legal too.
#[derive(Default)]
pub(super) struct Memo {
    first: u64,
    /// The slots from `first` on.
    consecutive: Vec<Id>,
    scattered: HashMap<u64, Id>,
}

impl Memo {
    pub(super) fn len(&self) -> u64 {
        (self.consecutive.len() + self.scattered.len()) as u64
    }

    pub(super) fn reserve(&mut self, growth: usize) {
        self.consecutive.reserve(self.consecutive.len() * growth);
    }

    #[inline(always)]
    pub(super) fn put(&mut self, slot: u64, id: Id) {
        if slot.wrapping_sub(self.first) == self.consecutive.len() as u64 && self.scattered.is_empty() {
            self.consecutive.push(id);
        } else {
            self.put_out_of_order(slot, id);
        }
    }

    #[cold]
    fn put_out_of_order(&mut self, slot: u64, id: Id) {
        if self.len() == 0 {
            self.first = slot;
            self.consecutive.push(id);
        } else if let Some(index) = self.index_of(slot) {
            self.consecutive[index] = id;
        } else {
            self.scattered.insert(slot, id);
        }
    }

    #[inline(always)]
    fn index_of(&self, slot: u64) -> Option<usize> {
        let index = slot.wrapping_sub(self.first);
        (index < self.consecutive.len() as u64).then_some(index as usize)
    }

    #[inline(always)]
    pub(super) fn get(&self, slot: u64) -> Result<Id, ErrorKind> {
        match self.index_of(slot) {
            Some(index) => Ok(self.consecutive[index]),
            None => self.get_scattered(slot),
        }
    }

    #[cold]
    fn get_scattered(&self, slot: u64) -> Result<Id, ErrorKind> {
        self.scattered.get(&slot).copied().ok_or(ErrorKind::EmptyMemoSlot(slot))
    }
}
