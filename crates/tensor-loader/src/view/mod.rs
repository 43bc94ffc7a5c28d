//! Lazy arrays. A view can fill any window of itself, on one thread; everything else is built on that.

#[cfg(feature = "lora")]
mod apart;
mod awq;
mod bit_fields;
#[cfg_attr(not(feature = "gguf"), allow(dead_code))]
mod blocks;
mod cast;
pub(crate) mod encoded;
mod extent;
#[cfg(any(feature = "pickle", feature = "hdf5"))]
mod field;
#[allow(dead_code, reason = "only some formats have chunks")]
pub(crate) mod grid;
mod grouped;
mod joined;
#[cfg(feature = "lora")]
mod low_rank;
mod narrowed;
#[cfg(feature = "lora")]
mod normalized;
#[cfg(feature = "pytorch")]
mod packed;
mod permuted;
mod pieces;
mod quantization;
mod recoded;
mod reshaped;
#[cfg(any(feature = "pytorch", feature = "onnx", feature = "tensorflow"))]
#[cfg_attr(not(feature = "pytorch"), allow(dead_code))]
mod sparse;
mod step;
mod stored;
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
mod sub_byte;
mod summed;
pub(crate) mod window;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use self::awq::Awq;
pub(crate) use self::blocks::Blocks;
#[cfg(feature = "gguf")]
pub(crate) use self::blocks::{BlockType, Decode};
pub(crate) use self::grouped::{ByColumns, Grouped, WHOLE};
pub(crate) use self::pieces::Piece;
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
pub(crate) use self::quantization::Boxes;
#[cfg(feature = "onnx")]
pub(crate) use self::quantization::PackedRows;
pub(crate) use self::quantization::{LayerPart, Quantization, StoredLayer};
#[cfg(any(feature = "pytorch", feature = "onnx", feature = "tensorflow"))]
pub(crate) use self::sparse::SparseParts;
pub(crate) use self::step::Step;
pub(crate) use self::stored::{Encoding, Stored};
use self::window::Window;
#[cfg(feature = "lora")]
pub(crate) use self::{low_rank::LowRank, normalized::Lines};
use crate::context::Context;
use crate::error::{bail, error};
use crate::offsets::capped;
use crate::source::memory::{out_of_memory, zeroed_vec};
use crate::source::{Decoding, Fetched, Storage};
use crate::{DType, Element, Error, Limit, Result};

/// A shape, or strides.
pub(crate) type Dims = SmallVec<[usize; 8]>;

/// Work on a block grows with the rank. NumPy, and nearly all of PyTorch, stop at 64 axes.
pub(crate) fn check_rank(rank: usize) -> Result<()> {
    const MAX_RANK: usize = 255;
    if rank > MAX_RANK {
        bail!(Unsupported, "it has {rank} axes, and at most {MAX_RANK} are supported");
    }
    Ok(())
}

/// A length that a file states for an axis.
pub(crate) fn axis_len(len: u64) -> Result<usize> {
    usize::try_from(len)
        .map_err(|_| error!(Unsupported, "a size of {len} is too large for a {}-bit machine", usize::BITS))
}

pub(crate) fn dims(lens: &[u64]) -> Result<Dims> {
    lens.iter().copied().map(axis_len).collect()
}

/// Of a shape whose size is known not to overflow.
pub(crate) fn element_count(shape: &[usize]) -> u64 {
    shape.iter().map(|&len| len as u64).product()
}

/// Equal for two views only if they give the same elements from the same bytes.
pub(crate) type Identity = SmallVec<[u64; 12]>;

#[derive(Clone)]
pub(crate) struct View {
    dtype: DType,
    /// The shape, then the strides in elements.
    dims: Arc<[usize]>,
    elements: Elements,
}

#[derive(Clone)]
enum Elements {
    Stored(Stored),
    Computed(Arc<dyn Recipe>),
    /// A tensor of PyTorch's `meta` device.
    Absent,
}

/// Starts a recipe's part of an [`Identity`], so that two kinds of recipe never spell the same one. A recipe
/// without a tag is known by its address.
enum Tag {
    Narrowed,
    Permuted,
    Reshaped,
    Summed,
    #[cfg(feature = "lora")]
    LowRank,
    #[cfg(feature = "lora")]
    Normalized,
    Cast,
    Blocks,
    BitFields,
    Grouped,
    Finite,
}

/// Consecutive bytes of a storage.
pub(crate) type Run<'r> = (&'r Arc<Storage>, Range<u64>);

/// Is told of each run that a window needs, in any order. Runs may overlap.
pub(crate) type Visit<'v> = dyn FnMut(&Arc<Storage>, Range<u64>) + 'v;

/// A way to make elements that do not lie in a storage as they are.
pub(crate) trait Recipe: Send + Sync {
    /// Writes all of `out`, in row-major order. The window is never empty.
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()>;

    /// As [`View::fill_past_cache`].
    fn fill_past_cache(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.fill(window, fetched, out)
    }

    /// Names every byte that `fill` takes from `fetched` for this window, or for any part of it.
    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()>;

    /// Where the window's bytes lie, if they happen to be stored just as `fill` would write them.
    fn run(&self, _window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        Ok(None)
    }

    /// As [`View::block_len`].
    fn block_len(&self, _window: &[Range<usize>], wanted: usize) -> usize {
        wanted
    }

    /// Whether it also works for more bytes than the platform can address, as it does if it counts only along axes and
    /// within the window that it fills.
    fn takes_any_size(&self) -> bool {
        false
    }

    fn product(&self) -> Option<encoded::Product<'_>> {
        None
    }

    fn identify(&self, identity: &mut Identity) {
        identity.push(std::ptr::from_ref(self).addr() as u64);
    }
}

pub(crate) fn row_major_strides(shape: &[usize]) -> Dims {
    let mut strides = column_major_strides(&shape.iter().rev().copied().collect::<Dims>());
    strides.reverse();
    strides
}

pub(crate) fn column_major_strides(shape: &[usize]) -> Dims {
    let step = |stride: &mut usize, len: &usize| {
        Some(std::mem::replace(stride, stride.saturating_mul(*len.max(&1))))
    };
    shape.iter().scan(1, step).collect()
}

#[cold]
fn too_large(shape: &[usize]) -> Error {
    error!(Unsupported, "a tensor of shape {shape:?} is too large for this on a {}-bit machine", usize::BITS)
}

impl View {
    /// Afterwards no product of the shape's lengths, in elements or in bytes, can overflow a `u64`. It fits a `usize`
    /// too, unless the view [is oversized](Self::is_oversized).
    fn new(dtype: DType, shape: &[usize], strides: &[usize], elements: Elements) -> Result<Self> {
        check_rank(shape.len())?;
        let bytes =
            shape.iter().try_fold(dtype.size() as u64, |bytes, &len| bytes.checked_mul(len.max(1) as u64));
        let Some(bytes) = bytes.filter(|&bytes| i64::try_from(bytes).is_ok()) else {
            bail!(Malformed, "the size of shape {shape:?} overflows");
        };
        let is_refused = || {
            shape.contains(&usize::MAX)
                || matches!(&elements, Elements::Computed(recipe) if !recipe.takes_any_size())
        };
        // The longest axis stands for any longer one that was capped.
        if isize::try_from(bytes).is_err() && is_refused() {
            return Err(too_large(shape));
        }
        Ok(Self { dtype, dims: shape.iter().chain(strides).copied().collect(), elements })
    }

    pub(crate) fn computed(dtype: DType, shape: &[usize], recipe: impl Recipe + 'static) -> Result<Self> {
        Self::new(dtype, shape, &row_major_strides(shape), Elements::Computed(Arc::new(recipe)))
    }

    pub(crate) fn absent(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::new(dtype, shape, &row_major_strides(shape), Elements::Absent)
    }

    /// Neighbouring tensors often have one layout, which need not be held twice.
    pub(crate) fn share_layout(&mut self, other: &Self) {
        if self.dims == other.dims && self.has_data() {
            self.dims = other.dims.clone();
        }
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.dims[..self.dims.len() / 2]
    }

    pub(crate) fn strides(&self) -> &[usize] {
        &self.dims[self.dims.len() / 2..]
    }

    pub(crate) fn len_u64(&self) -> u64 {
        element_count(self.shape())
    }

    pub(crate) fn byte_len_u64(&self) -> u64 {
        self.len_u64() * self.dtype.size() as u64
    }

    pub(crate) fn len(&self) -> usize {
        capped(self.len_u64())
    }

    pub(crate) fn byte_len(&self) -> usize {
        capped(self.byte_len_u64())
    }

    /// Whether it has more bytes than any memory of this platform, so that it can be read only in parts.
    fn is_oversized(&self) -> bool {
        isize::try_from(self.byte_len_u64()).is_err()
    }

    /// To be called before memory for all of it is allocated.
    pub(crate) fn require_fit_in_memory(&self) -> Result<()> {
        if self.is_oversized() { Err(out_of_memory(self.byte_len_u64())) } else { Ok(()) }
    }

    /// For code that counts all of its elements in a `usize`.
    pub(crate) fn require_addressable(&self) -> Result<()> {
        if self.is_oversized() { Err(too_large(self.shape())) } else { Ok(()) }
    }

    pub(crate) fn whole(&self) -> Window {
        window::whole(self.shape())
    }

    pub(crate) fn has_data(&self) -> bool {
        !matches!(self.elements, Elements::Absent)
    }

    pub(crate) fn require_data(&self) -> Result<()> {
        self.has_data().then_some(()).ok_or_else(|| error!(NoData, "a meta tensor has no data"))
    }

    pub(crate) fn as_stored(&self) -> Option<&Stored> {
        if let Elements::Stored(stored) = &self.elements { Some(stored) } else { None }
    }

    /// Writes the window's elements to `out`, row-major and little-endian.
    pub(crate) fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        match &self.elements {
            Elements::Absent => self.require_data(),
            _ if out.is_empty() => Ok(()),
            Elements::Stored(stored) => stored.fill(self.dtype, self.extent(window), fetched, out),
            Elements::Computed(recipe) => recipe.fill(window, fetched, out),
        }
    }

    /// As [`fill`](Self::fill), into memory that is not in the processor's cache and will not be read soon.
    pub(crate) fn fill_past_cache(
        &self,
        window: &[Range<usize>],
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        match &self.elements {
            Elements::Computed(recipe) if !out.is_empty() => recipe.fill_past_cache(window, fetched, out),
            _ => self.fill(window, fetched, out),
        }
    }

    /// Names every byte that [`fill`](Self::fill) reads for this window, or for any part of it.
    pub(crate) fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        match &self.elements {
            Elements::Stored(stored) if window::count(window) > 0 => {
                stored.inputs(self.dtype, self.extent(window), visit)
            }
            Elements::Computed(recipe) if window::count(window) > 0 => recipe.inputs(window, visit)?,
            _ => {}
        }
        Ok(())
    }

    /// Where the window's bytes lie, if there are any and they are stored as `fill` would write them.
    pub(crate) fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        match &self.elements {
            Elements::Absent => self.require_data().map(|()| None),
            _ if window::count(window) == 0 => Ok(None),
            Elements::Stored(stored) => Ok(stored.run(self.dtype, self.extent(window))),
            Elements::Computed(recipe) => recipe.run(window),
        }
    }

    /// The window's bytes, if they can be had without a copy.
    pub(crate) fn slice<'s>(
        &'s self,
        window: &[Range<usize>],
        fetched: &Fetched<'s>,
    ) -> Result<Option<&'s [u8]>> {
        match self.run(window)? {
            Some((storage, range)) => fetched.get(storage, range),
            None => Ok((window::count(window) == 0).then_some(&[])),
        }
    }

    /// The window's bytes, borrowed if they can be.
    pub(crate) fn bytes<'s>(
        &'s self,
        window: &[Range<usize>],
        fetched: &Fetched<'s>,
    ) -> Result<Cow<'s, [u8]>> {
        if let Some(bytes) = self.slice(window, fetched)? {
            return Ok(Cow::Borrowed(bytes));
        }
        let mut bytes = zeroed_vec(window::count(window).saturating_mul(self.dtype.size()))?;
        self.fill(window, fetched, &mut bytes).map(|()| Cow::Owned(bytes))
    }

    /// Reads a small helper array, such as scales or indices, on this thread.
    pub(crate) fn read_as<T: Element + bytemuck::Pod>(
        &self,
        window: &[Range<usize>],
        fetched: &Fetched<'_>,
    ) -> Result<Vec<T>> {
        let mut values = zeroed_vec(window::count(window))?;
        self.cast(T::DTYPE)?.fill(window, fetched, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// Compares them byte for byte, on this thread. What is found equal is charged to `context`, because a few
    /// stored bytes can stand for any number of elements.
    pub(crate) fn has_same_elements(&self, other: &Self, context: &Context) -> Result<bool> {
        if (self.dtype, self.shape()) != (other.dtype, other.shape()) {
            return Ok(false);
        }
        let decoding = Decoding::default();
        let fetched = Fetched { decoding: Some(&decoding), ..Fetched::default() };
        for block in window::blocks(&self.whole(), 256 << 10) {
            if self.bytes(&block, &fetched)? != other.bytes(&block, &fetched)? {
                return Ok(false);
            }
            context.charge(Limit::Steps, window::count(&block) / 16)?;
        }
        Ok(true)
    }

    /// How many elements of `window` to fill at a time: `wanted`, unless larger blocks read much better.
    pub(crate) fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        match &self.elements {
            Elements::Stored(stored) => stored.block_len(self.dtype, self.extent(window), wanted),
            Elements::Computed(recipe) => recipe.block_len(window, wanted),
            Elements::Absent => wanted,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        let mut identity = Identity::new();
        self.identify(&mut identity);
        identity
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([self.dtype as u64, self.dims.len() as u64]);
        identity.extend(self.dims.iter().map(|&number| number as u64));
        match &self.elements {
            Elements::Stored(stored) => stored.identify(identity),
            Elements::Computed(recipe) => {
                identity.push(u64::MAX);
                recipe.identify(identity);
            }
            Elements::Absent => identity.push(self.dims.as_ptr().addr() as u64),
        }
    }
}
