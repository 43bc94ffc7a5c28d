use std::ops::Range;
use std::sync::Arc;

use super::{Dims, Recipe, View, Visit, window};
use crate::error::bail;
use crate::offsets::{bytes_at, capped};
use crate::source::{Fetched, Storage};
use crate::{DType, Result};

/// Integers of 4 or 2 bits, low bits first, each widened to a byte. Offset and strides count integers.
struct Packed {
    storage: Arc<Storage>,
    bits: usize,
    offset: usize,
    strides: Dims,
}

impl Packed {
    /// The bytes from the window's first integer to its last.
    fn span(&self, window: &[Range<usize>]) -> Range<usize> {
        let byte = |index: fn(&Range<usize>) -> usize| {
            let position: usize =
                window.iter().zip(&self.strides).map(|(range, stride)| index(range) * stride).sum();
            (self.offset + position) / (8 / self.bits)
        };
        byte(|range| range.start)..byte(|range| range.end - 1) + 1
    }
}

impl Recipe for Packed {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let span = self.span(window);
        let bytes = fetched.bytes(&self.storage, bytes_at(span.start as u64, span.len()))?;
        for (value, position) in out.iter_mut().zip(window::positions(window, &self.strides)) {
            let bit = (self.offset + position) as u64 * self.bits as u64;
            *value = bytes[(bit / 8) as usize - span.start] >> (bit % 8) & ((1 << self.bits) - 1);
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        let span = self.span(window);
        visit(&self.storage, bytes_at(span.start as u64, span.len()));
        Ok(())
    }
}

impl View {
    pub(crate) fn packed(
        storage: Arc<Storage>,
        bits: usize,
        offset: usize,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        let mut steps =
            shape.iter().zip(strides).map(|(len, stride)| len.saturating_sub(1).checked_mul(*stride));
        let last = steps.try_fold(offset, |last, step| last.checked_add(step?));
        let fits = shape.contains(&0) || last.is_some_and(|last| last / (8 / bits) < capped(storage.len()));
        if !fits || shape.len() != strides.len() {
            bail!(
                Malformed,
                "the packed view reaches past the end of its storage of {} bytes",
                storage.len()
            );
        }
        Self::computed(DType::UInt8, shape, Packed { storage, bits, offset, strides: strides.into() })
    }
}
