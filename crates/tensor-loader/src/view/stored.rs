//! Strided views of a storage.

use std::ops::Range;
use std::sync::Arc;

use super::extent::{Extent, Runs};
use super::{Elements, Identity, Run, View, Visit, row_major_strides, too_large};
use crate::context::Context;
use crate::error::bail;
use crate::kernels::{self, Axis};
use crate::offsets::capped;
use crate::source::memory::{AsBytes, zeroed_vec};
use crate::source::{Fetched, PAGE, Region, Storage};
use crate::{DType, Element, Result};

/// A transposed block takes this many bytes from each row of the source, since less wastes the fetch.
const TRANSPOSED_RUN: usize = 1024;
const MAX_TRANSPOSED_BLOCK: usize = 8 << 20;

/// How stored bytes differ from the values that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub(crate) big_endian: bool,
    pub(crate) conjugated: bool,
    pub(crate) negated: bool,
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) storage: Arc<Storage>,
    /// Of the first element, in bytes.
    pub(crate) offset: u64,
    pub(crate) encoding: Encoding,
    /// Tells apart tensors that `load` packed into one storage.
    pub(crate) part: u32,
}

impl Stored {
    pub(crate) fn new(storage: Arc<Storage>, offset: u64) -> Self {
        Self { storage, offset, encoding: Encoding::default(), part: 0 }
    }

    /// Checks that the last element of a view, of `width` bytes, lies within the storage.
    pub(super) fn check(&self, shape: &[usize], strides: &[usize], unit: usize, width: usize) -> Result<()> {
        if shape.len() != strides.len() {
            bail!(Malformed, "the shape has rank {}, but there are {} strides", shape.len(), strides.len());
        }
        if shape.contains(&0) {
            return Ok(());
        }
        let long = shape.iter().zip(strides).filter(|(len, _)| **len > 1);
        // Strides saturate where they are worked out, so the largest is not a true one.
        if usize::BITS < 64 && long.clone().any(|(_, stride)| stride.saturating_mul(unit) == usize::MAX) {
            return Err(too_large(shape));
        }
        let mut steps =
            long.map(|(&len, &stride)| (len as u64 - 1).checked_mul(stride as u64)?.checked_mul(unit as u64));
        let end = steps
            .try_fold(self.offset, |end, step| end.checked_add(step?))
            .and_then(|end| end.checked_add(width as u64));
        let available = self.storage.len();
        match end {
            Some(end) if end <= available => {
                self.storage.note_view(self.offset);
                Ok(())
            }
            Some(end) => {
                bail!(Malformed, "the view needs {end} bytes, past the end of its storage of {available}")
            }
            None => bail!(Malformed, "the position of the view's last element overflows"),
        }
    }

    fn range(&self, dtype: DType, extent: &Extent) -> Range<u64> {
        extent.range(self.offset, dtype.size())
    }

    /// A gap of less than a page is read along. Compressed data has to be passed through whatever its gaps.
    fn runs(&self, dtype: DType, extent: &Extent) -> Runs {
        extent.runs(dtype.size(), if self.storage.is_packed() { u64::MAX } else { PAGE as u64 })
    }

    pub(super) fn inputs(&self, dtype: DType, extent: Extent, visit: &mut Visit<'_>) {
        if extent.is_contiguous(dtype.size()) {
            return visit(&self.storage, self.range(dtype, &extent));
        }
        let (first, runs) = (self.offset + extent.start, self.runs(dtype, &extent));
        runs.starts().for_each(|start| visit(&self.storage, first + start..first + start + runs.len));
    }

    /// Gathers elements whose runs are at hand only one by one.
    fn gather_runs(
        &self,
        dtype: DType,
        extent: &Extent,
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        let (first, runs) = (self.offset + extent.start, self.runs(dtype, extent));
        let pack = |packed: &mut [u8]| {
            let mut places = runs.starts().zip(packed.chunks_exact_mut(capped(runs.len)));
            places.try_for_each(|(start, place)| fetched.copy(&self.storage, first + start, place))
        };
        if runs.packed.is_contiguous(dtype.size()) {
            return pack(out);
        }
        let mut packed = zeroed_vec(capped(runs.total()))?;
        pack(&mut packed)?;
        kernels::gather(&packed, dtype.size(), runs.packed.axes.into_iter(), out);
        Ok(())
    }

    pub(super) fn fill(
        &self,
        dtype: DType,
        extent: Extent,
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        let (width, range) = (dtype.size(), self.range(dtype, &extent));
        if extent.is_contiguous(width) {
            fetched.copy(&self.storage, range.start, out)?;
        } else if let Some(bytes) = fetched.get(&self.storage, range)? {
            kernels::gather(bytes, width, extent.axes.into_iter(), out);
        } else {
            self.gather_runs(dtype, &extent, fetched, out)?;
        }
        let Encoding { big_endian, conjugated, negated } = self.encoding;
        if big_endian {
            kernels::swap_bytes(out, dtype.component().size());
        }
        if conjugated || negated {
            kernels::flip_signs(out, dtype, conjugated, negated);
        }
        Ok(())
    }

    pub(super) fn run(&self, dtype: DType, extent: Extent) -> Option<Run<'_>> {
        let is_plain = self.encoding == Encoding::default() && extent.is_contiguous(dtype.size());
        is_plain.then(|| (&self.storage, self.range(dtype, &extent)))
    }

    pub(super) fn block_len(&self, dtype: DType, extent: Extent, wanted: usize) -> usize {
        let width = dtype.size();
        let count = |axes: &[Axis]| axes.iter().map(|axis| axis.len as u64).product::<u64>();
        if self.storage.streams(count(&extent.axes) * width as u64) {
            return usize::MAX;
        }
        let Some(along) = extent.axes.iter().position(|axis| axis.stride == width) else { return wanted };
        let transposed = capped(count(&extent.axes[along + 1..])).saturating_mul(TRANSPOSED_RUN);
        wanted.max(transposed.min(MAX_TRANSPOSED_BLOCK) / width)
    }

    pub(super) fn identify(&self, identity: &mut Identity) {
        let Encoding { big_endian, conjugated, negated } = self.encoding;
        let bits = u64::from(big_endian) | u64::from(conjugated) << 1 | u64::from(negated) << 2;
        identity.extend([self.storage.id(), self.offset, bits]);
    }
}

impl View {
    /// Checks the view against its storage, so that no later read has to.
    pub(crate) fn stored(
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
        mut stored: Stored,
    ) -> Result<Self> {
        stored.check(shape, strides, dtype.size(), dtype.size())?;
        stored.encoding.big_endian &= dtype.component().size() > 1;
        stored.encoding.conjugated &= dtype.is_complex();
        // An empty view was not bounded above, so it gets strides that are harmless to compute with.
        if shape.contains(&0) {
            return Self::new(
                dtype,
                shape,
                &row_major_strides(shape),
                Elements::Stored(Stored { offset: 0, ..stored }),
            );
        }
        Self::new(dtype, shape, strides, Elements::Stored(stored))
    }

    pub(crate) fn row_major(dtype: DType, shape: &[usize], storage: Arc<Storage>) -> Result<Self> {
        Self::stored(dtype, shape, &row_major_strides(shape), Stored::new(storage, 0))
    }

    /// A vector of numbers that the file spells out instead of storing.
    pub(crate) fn of_values<T: Element>(context: &Arc<Context>, values: Vec<T>) -> Result<Self> {
        Self::row_major(T::DTYPE, &[values.len()], Storage::new(Region::held(context, AsBytes(values))))
    }

    /// One zero, which stands for all elements.
    pub(crate) fn zeros(context: &Arc<Context>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let zero = Storage::new(Region::held(context, vec![0u8; dtype.size()]));
        Self::stored(dtype, shape, &vec![0; shape.len()], Stored::new(zero, 0))
    }

    /// The result of [`of_values`](Self::of_values) in another shape.
    pub(crate) fn values_in_shape(&self, shape: &[usize]) -> Result<Self> {
        let Some(stored) = self.as_stored() else { bail!(InvalidArgument, "the values are not stored") };
        Self::row_major(self.dtype, shape, stored.storage.clone())
    }

    /// This view's elements, once they have been written to `stored`.
    pub(crate) fn copied_to(&self, stored: Stored) -> Self {
        let strides = row_major_strides(self.shape());
        let dims = if *strides == *self.strides() {
            self.dims.clone()
        } else {
            [self.shape(), &strides].concat().into()
        };
        Self { dtype: self.dtype, dims, elements: Elements::Stored(stored) }
    }

    pub(super) fn extent(&self, window: &[Range<usize>]) -> Extent {
        Extent::new(window, self.strides(), self.dtype.size())
    }

    /// The bytes of the storage from the first element to the last.
    pub(crate) fn stored_range(&self) -> Option<(&Stored, Range<u64>)> {
        let stored = self.as_stored()?;
        Some((
            stored,
            if self.len() == 0 { 0..0 } else { stored.range(self.dtype, &self.extent(&self.whole())) },
        ))
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.as_stored().is_none()
            || self.len() == 0
            || self.extent(&self.whole()).is_contiguous(self.dtype.size())
    }
}
