//! Chooses, as a read goes, in which size of page its fresh memory is faulted in.
//!
//! Huge pages are several times as fast as small ones, unless a virtual machine has handed them back to its
//! host: then they are half as fast. Only trying tells which is the case, and it can change midway.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use crate::source::memory::{HUGE_PAGE, HugePages, PageSize, just_freed};
use crate::threads::lock;

/// What is faulted in, and timed, at once.
const STEP: usize = 2 * HUGE_PAGE;
/// Nanoseconds for a byte. While huge pages cost less, small ones cannot win and are not tried.
const FAST: f32 = 0.35;
/// The size that is not in use is tried again after this many steps.
const RETRY: u32 = 32;

pub(super) struct Pager {
    memory: Vec<HugePages>,
    choice: Mutex<Choice>,
}

#[derive(Default)]
struct Choice {
    size: PageSize,
    /// The last three costs of each size, the newest first.
    costs: [[Option<f32>; 3]; 2],
    steps_since_trial: u32,
}

impl Choice {
    /// The median, which one interrupted step does not move.
    fn cost(&self, size: PageSize) -> Option<f32> {
        let [a, b, c] = self.costs[size as usize];
        let (low, high) = (a?.min(b?), a?.max(b?));
        Some(c.map_or(low, |c| c.clamp(low, high)))
    }

    /// The size for the next step.
    fn next(&mut self) -> PageSize {
        if self.size == PageSize::Huge && self.cost(PageSize::Huge).is_none_or(|cost| cost < FAST) {
            return PageSize::Huge;
        }
        self.steps_since_trial += 1;
        if self.cost(self.size.other()).is_some() && self.steps_since_trial < RETRY {
            return self.size;
        }
        self.steps_since_trial = 0;
        self.size.other()
    }

    /// Notes what a step cost, and gives the size to change to, if any.
    fn record(&mut self, size: PageSize, cost: f32) -> Option<PageSize> {
        let costs = &mut self.costs[size as usize];
        *costs = [Some(cost), costs[0], costs[1]];
        let (current, other) = (self.cost(self.size)?, self.cost(self.size.other())?);
        if size != self.size && cost < current {
            // A trial that went well is repeated at once.
            self.steps_since_trial = RETRY;
        }
        (other < 0.9 * current).then(|| {
            self.size = self.size.other();
            self.size
        })
    }
}

impl Pager {
    /// `memory` has asked for huge pages, and outlives the pager.
    pub(super) fn new(memory: Vec<HugePages>) -> Self {
        // A program that loads, frees and loads again gets its own huge pages back, and those are always fast.
        let is_reused = 2 * just_freed() >= memory.iter().map(HugePages::len).sum();
        // Only Linux lets a program choose, and wasm32 has no clock to time the pages with.
        Self {
            memory: if is_reused || !cfg!(target_os = "linux") { Vec::new() } else { memory },
            choice: Mutex::default(),
        }
    }

    /// Faults in the places that a batch is about to fill. Short ones are left to fault as they are written.
    pub(super) fn prepare(&self, places: &[&mut [u8]]) {
        let addresses =
            |place: &&mut [u8]| place.as_ptr_range().start.addr()..place.as_ptr_range().end.addr();
        let are_neighbours =
            |a: &&mut [u8], b: &&mut [u8]| addresses(b).start.wrapping_sub(addresses(a).end) < 4096;
        for run in places.chunk_by(are_neighbours) {
            let Range { start, end } = addresses(&run[0]).start..addresses(&run[run.len() - 1]).end;
            // Each huge page belongs to the run that holds its first byte, so that no two threads wait for one.
            let (start, end) = (start.next_multiple_of(HUGE_PAGE), end.next_multiple_of(HUGE_PAGE));
            if let Some(memory) = self.memory.iter().find(|memory| start < end && memory.contains(start)) {
                (start..end).step_by(STEP).for_each(|at| self.step(&memory.part(at..end.min(at + STEP))));
            }
        }
    }

    fn step(&self, part: &HugePages) {
        let (size, usual) = {
            let mut choice = lock(&self.choice);
            (choice.next(), choice.size)
        };
        if size != usual {
            part.advise(size);
        }
        let start = Instant::now();
        if part.populate() {
            let cost = start.elapsed().as_nanos() as f32 / part.len() as f32;
            let change = lock(&self.choice).record(size, cost);
            if let Some(size) = change {
                // All memory is advised at once, because each change of advice stalls the other threads' page faults.
                self.memory.iter().for_each(|memory| memory.advise(size));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Choice, PageSize};

    /// How many of 200 steps use huge pages, if each size costs this much.
    fn huge_steps(choice: &mut Choice, huge: f32, small: f32) -> usize {
        let mut step = || {
            let size = choice.next();
            choice.record(size, if size == PageSize::Huge { huge } else { small });
            size
        };
        (0..200).filter(|_| step() == PageSize::Huge).count()
    }

    #[test]
    fn follows_the_cheaper_size() {
        let mut choice = Choice::default();
        assert_eq!(huge_steps(&mut choice, 0.1, 0.5), 200);
        assert!(huge_steps(&mut choice, 1.2, 0.5) < 12);
        assert!(huge_steps(&mut choice, 0.1, 0.5) > 160);
        assert!(huge_steps(&mut choice, 1.2, 2.0) > 185);
    }
}
