//! What encoding a tensor has lost, summed as it is read.

use std::sync::Mutex;

use crate::threads::lock;

pub(crate) struct Meter {
    pub(crate) scheme: &'static str,
    pub(crate) weight_count: u64,
    /// Of the codes and their scales.
    pub(crate) byte_len: u64,
    /// The sums of [`squared_error`](crate::kernels::quantize::squared_error), and the values in them.
    seen: Mutex<([f64; 2], u64)>,
}

impl Meter {
    pub(crate) fn new(scheme: &'static str, weight_count: usize, byte_len: usize) -> Self {
        Self { scheme, weight_count: weight_count as u64, byte_len: byte_len as u64, seen: Mutex::default() }
    }

    pub(super) fn add(&self, [error, energy]: [f64; 2], values: usize) {
        let (sums, count) = &mut *lock(&self.seen);
        (*sums, *count) = ([sums[0] + error, sums[1] + energy], count.saturating_add(values as u64));
    }

    /// The two sums for the whole tensor, however often it was read. `None` if it never was.
    pub(crate) fn sums(&self) -> Option<[f64; 2]> {
        let (sums, count) = *lock(&self.seen);
        (count > 0).then(|| sums.map(|sum| sum * self.weight_count as f64 / count as f64))
    }
}
