use std::sync::{Mutex, PoisonError};

use crate::lock::lock;
use std::{mem, process};

/// A value that is made on first use, and once more in each forked child, which has neither its parent's
/// threads nor the right to its connections.
#[derive(Debug)]
pub(super) struct PerProcess<T>(Mutex<Option<(u32, T)>>);

impl<T: Clone> PerProcess<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(super) fn get<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let mut slot = lock(&self.0);
        disown_inherited(&mut slot);
        match &*slot {
            Some((_, value)) => Ok(value.clone()),
            None => Ok(slot.insert((process::id(), make()?)).1.clone()),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        disown_inherited(self.0.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

/// Dropping it could wait for a lock that one of the parent's threads held.
fn disown_inherited<T>(slot: &mut Option<(u32, T)>) {
    mem::forget(slot.take_if(|(maker, _)| *maker != process::id()));
}
