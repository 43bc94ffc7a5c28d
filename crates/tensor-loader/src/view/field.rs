use std::ops::Range;

use super::extent::Extent;
use super::{Dims, Recipe, Stored, View, Visit};
use crate::source::Fetched;
use crate::{DType, Result};

/// A field of packed NumPy records, whose strides are no whole number of elements.
struct Field {
    dtype: DType,
    byte_strides: Dims,
    stored: Stored,
}

impl Recipe for Field {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.stored.fill(self.dtype, Extent::new(window, &self.byte_strides, 1), fetched, out)
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.stored.inputs(self.dtype, Extent::new(window, &self.byte_strides, 1), visit);
        Ok(())
    }

    fn takes_any_size(&self) -> bool {
        true
    }
}

impl View {
    pub(crate) fn with_byte_strides(
        dtype: DType,
        shape: &[usize],
        byte_strides: &[usize],
        stored: Stored,
    ) -> Result<Self> {
        if byte_strides.iter().all(|stride| stride % dtype.size() == 0) {
            let strides: Dims = byte_strides.iter().map(|stride| stride / dtype.size()).collect();
            return Self::stored(dtype, shape, &strides, stored);
        }
        stored.check(shape, byte_strides, 1, dtype.size())?;
        Self::computed(dtype, shape, Field { dtype, byte_strides: byte_strides.into(), stored })
    }
}
