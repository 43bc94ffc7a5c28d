use std::sync::{Mutex, OnceLock};

use crate::threads::lock;
use crate::{Error, ErrorKind, Result};

/// A value that is made on first use, by one thread. An error about the file's contents is remembered. After
/// one that may pass, such as a failure of the disk or the network, the next call tries again.
pub(crate) struct Cached<T> {
    /// Boxed, since each of a million storages has one, and few are ever used.
    slot: OnceLock<Box<Slot<T>>>,
}

struct Slot<T> {
    outcome: OnceLock<Result<T>>,
    making: Mutex<()>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { slot: OnceLock::new() }
    }
}

impl<T> Cached<T> {
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        self.slot.get()?.outcome.get()?.as_ref().ok()
    }

    pub(crate) fn get_or_make(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let slot =
            self.slot.get_or_init(|| Box::new(Slot { outcome: OnceLock::new(), making: Mutex::new(()) }));
        let _making = lock(&slot.making);
        let outcome = match slot.outcome.get() {
            Some(outcome) => outcome,
            None => match make() {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Io | ErrorKind::OutOfMemory | ErrorKind::Cancelled
                    ) =>
                {
                    return Err(error);
                }
                made => slot.outcome.get_or_init(|| made),
            },
        };
        outcome.as_ref().map_err(Error::clone)
    }
}
