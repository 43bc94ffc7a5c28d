use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic reaches the caller by its own way, so a poisoned lock need not start a second one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
