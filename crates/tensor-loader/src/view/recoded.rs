//! The bytes of a view, taken as another type or changed in place.

use std::ops::Range;

use super::{Recipe, View, Visit};
use crate::error::bail;
use crate::source::Fetched;
use crate::{DType, Result};

struct Recoded<F> {
    input: View,
    change: F,
}

impl<F: Fn(&mut [u8]) + Send + Sync> Recipe for Recoded<F> {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.input.fill(window, fetched, out).map(|()| (self.change)(out))
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.input.inputs(window, visit)
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(window, wanted)
    }
}

impl View {
    /// The same bytes as `dtype`, whose elements have the same size.
    pub(crate) fn reinterpret(&self, dtype: DType) -> Result<Self> {
        if dtype.size() != self.dtype.size() {
            bail!(Malformed, "{} cannot stand for {dtype}", self.dtype);
        }
        match self.as_stored() {
            Some(stored) => Self::stored(dtype, self.shape(), self.strides(), stored.clone()),
            None => Self::computed(
                dtype,
                self.shape(),
                Recoded { input: self.clone(), change: |_: &mut [u8]| () },
            ),
        }
    }

    /// Its elements after `change`, which gets any number of them and treats each alike.
    pub(crate) fn changed(&self, change: impl Fn(&mut [u8]) + Send + Sync + 'static) -> Result<Self> {
        Self::computed(self.dtype, self.shape(), Recoded { input: self.clone(), change })
    }
}
