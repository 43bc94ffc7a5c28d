//! Values that are costly to make and too large to keep, such as inflated chunks.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use crate::Result;
use crate::threads::lock;

/// How many bytes of partly read values a [`Shelf`] keeps, beyond the newest.
const SHELF_BYTES: usize = 64 << 20;

/// A value of `len` bytes that is made when it is read, and dropped once that many bytes have been read of it.
/// One that is read only in part stays until newer ones push it off its shelf.
pub(crate) struct Transient<T> {
    len: usize,
    state: Arc<Mutex<State<T>>>,
    shelf: Arc<Shelf<T>>,
}

struct State<T> {
    /// With the number of bytes that making it took.
    value: Option<(T, usize)>,
    bytes_read: usize,
    /// Such a value is not shelved again, or reading many in turns would make each anew for every window.
    was_pushed_off: bool,
}

/// The values that were made last, the oldest first.
pub(crate) struct Shelf<T>(Mutex<Shelved<T>>);

struct Shelved<T> {
    values: VecDeque<(Weak<Mutex<State<T>>>, usize)>,
    bytes: usize,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Mutex::new(Shelved { values: VecDeque::new(), bytes: 0 }))
    }
}

impl<T> Shelf<T> {
    fn add(&self, state: &Arc<Mutex<State<T>>>, cost: usize) {
        let mut pushed_off = Vec::new();
        let mut shelved = lock(&self.0);
        while shelved.bytes > SHELF_BYTES
            && let Some((oldest, cost)) = shelved.values.pop_front()
        {
            shelved.bytes -= cost;
            pushed_off.extend(oldest.upgrade());
        }
        shelved.values.push_back((Arc::downgrade(state), cost));
        shelved.bytes += cost;
        // A value is locked while it is made, and waiting for that must not block the shelf.
        drop(shelved);
        for state in pushed_off {
            let mut state = lock(&state);
            state.was_pushed_off |= state.value.take().is_some();
        }
    }
}

impl<T: Clone> Transient<T> {
    pub(crate) fn new(shelf: &Arc<Shelf<T>>, len: usize) -> Self {
        let state = State { value: None, bytes_read: 0, was_pushed_off: false };
        Self { len, state: Arc::new(Mutex::new(state)), shelf: shelf.clone() }
    }

    /// The value, for reading `len` bytes of it. `make` also gives the number of bytes that it went through.
    pub(crate) fn get(&self, len: usize, make: impl FnOnce() -> Result<(T, usize)>) -> Result<T> {
        /// Allows for the headers around a small value.
        const OVERHEAD: usize = 64 << 10;
        let mut state = lock(&self.state);
        let is_new = state.value.is_none();
        let (value, cost) = state.value.take().map_or_else(make, Ok)?;
        state.bytes_read = state.bytes_read.saturating_add(len);
        // A crafted value can cost far more than it holds, and is then kept until reading has paid for it.
        if state.bytes_read >= self.len.max(cost.saturating_sub(OVERHEAD) / 2) {
            (state.bytes_read, state.was_pushed_off) = (0, false);
            return Ok(value);
        }
        state.value = Some((value.clone(), cost));
        if is_new && !state.was_pushed_off {
            drop(state);
            self.shelf.add(&self.state, cost);
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::Arc;

    use super::{SHELF_BYTES, Transient};

    const LEN: usize = SHELF_BYTES / 4;

    /// Reads `eighths` of each of 20 values, an eighth of each in turn. Gives how many were made and are kept.
    fn made_and_kept(eighths: usize) -> (usize, usize) {
        let (shelf, token, made) = (Arc::default(), Arc::new(()), Cell::new(0));
        let values: Vec<_> = (0..20).map(|_| Transient::new(&shelf, LEN)).collect();
        for value in (0..eighths).flat_map(|_| &values) {
            value.get(LEN / 8, || Ok((token.clone(), LEN)).inspect(|_| made.set(made.get() + 1))).unwrap();
        }
        (made.get(), Arc::strong_count(&token) - 1)
    }

    #[test]
    fn few_partly_read_values_are_kept() {
        assert_eq!(made_and_kept(1), (20, 5));
    }

    #[test]
    fn values_that_are_read_in_turns_are_made_at_most_twice_and_then_dropped() {
        assert_eq!(made_and_kept(8), (35, 0));
    }
}
