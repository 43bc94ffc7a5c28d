//! Holds the scales that came about with the codes until they are read, so that the weights are read only once.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::copy_overlap;
use crate::source::memory::zeroed_vec;
use crate::threads::lock;
use crate::view::window;

/// The scales of a layer that would exceed this are worked out again when they are read.
const MOST_KEPT_BYTES: usize = 96 << 20;

/// The bytes that the layers of one model keep.
#[derive(Clone, Default)]
pub(crate) struct ScaleBudget(Arc<AtomicUsize>);

pub(super) struct KeptScales {
    grid: [usize; 2],
    element_size: usize,
    budget: ScaleBudget,
    held: Mutex<Option<Held>>,
}

struct Held {
    scales: Vec<u8>,
    /// For each row of scales, how many from its start are there.
    filled: Vec<usize>,
    unread: usize,
    _claim: Claim,
}

struct Claim(ScaleBudget, usize);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

impl KeptScales {
    pub(super) fn new(grid: [usize; 2], element_size: usize, budget: &ScaleBudget) -> Self {
        Self { grid, element_size, budget: budget.clone(), held: Mutex::default() }
    }

    fn room(&self) -> Option<Held> {
        let [rows, columns] = self.grid;
        let bytes = rows.checked_mul(columns * self.element_size + size_of::<usize>())?;
        let fits = |kept: usize| kept.checked_add(bytes).filter(|&all| all <= MOST_KEPT_BYTES);
        self.budget.0.fetch_update(Relaxed, Relaxed, fits).ok()?;
        Some(Held {
            _claim: Claim(self.budget.clone(), bytes),
            scales: zeroed_vec(rows * columns * self.element_size).ok()?,
            filled: zeroed_vec(rows).ok()?,
            unread: rows * columns,
        })
    }

    pub(super) fn put(&self, place: &[Range<usize>], scales: &[u8]) {
        let mut held = lock(&self.held);
        if held.is_none() {
            *held = self.room();
        }
        let Some(held) = &mut *held else { return };
        copy_overlap(place, scales, &window::whole(&self.grid), &mut held.scales, self.element_size);
        for filled in held.filled[place[0].clone()].iter_mut().filter(|filled| **filled >= place[1].start) {
            *filled = place[1].end.max(*filled);
        }
    }

    /// Fills `out` and says so, if all scales at `place` are there. Either way they count as read.
    pub(super) fn take(&self, place: &[Range<usize>], out: &mut [u8]) -> bool {
        let mut slot = lock(&self.held);
        let Some(held) = &mut *slot else { return false };
        let is_there = held.filled[place[0].clone()].iter().all(|&filled| filled >= place[1].end);
        if is_there {
            copy_overlap(&window::whole(&self.grid), &held.scales, place, out, self.element_size);
        }
        held.unread = held.unread.saturating_sub(window::count(place));
        slot.take_if(|held| held.unread == 0);
        is_there
    }
}
