use std::ops::Range;
use std::sync::Arc;

use super::{Dims, Recipe, View, window};
use crate::error::bail;
use crate::source::Storage;
use crate::{DType, Result};

/// Integers of 4 or 2 bits, low bits first, each widened to a byte. Offset and strides count integers.
struct Packed {
    storage: Arc<Storage>,
    bits: usize,
    offset: usize,
    strides: Dims,
}

impl Recipe for Packed {
    fn fill(&self, window: &[Range<usize>], out: &mut [u8]) -> Result<()> {
        let bytes = self.storage.bytes()?;
        for (value, position) in out.iter_mut().zip(window::positions(window, &self.strides)) {
            let bit = (self.offset + position) as u64 * self.bits as u64;
            *value = bytes[(bit / 8) as usize] >> (bit % 8) & ((1 << self.bits) - 1);
        }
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
        let fits = shape.contains(&0) || last.is_some_and(|last| last / (8 / bits) < storage.len());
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
