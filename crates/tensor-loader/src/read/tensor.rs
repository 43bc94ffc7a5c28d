//! Reading one tensor.

use std::borrow::Cow;
use std::io::Write;

use super::options::ReadOptions;
use super::pager::Pager;
use super::schedule::BATCH;
use crate::error::error;
use crate::offsets::FileRange;
use crate::source::Fetched;
use crate::source::memory::{HugePages, zeroed_vec};
use crate::{DType, Element, Error, Limit, Result, Tensor};

impl Tensor {
    /// The elements as row-major, little-endian bytes. Borrowed if they are stored that way.
    ///
    /// Borrowed bytes are not checked against a checksum, and their file must not change while they are in use:
    /// see [`OpenOptions::mmap`](crate::OpenOptions::mmap). [`read_into`](Self::read_into) always copies.
    ///
    /// # Errors
    ///
    /// Like every read: if the tensor has no data, its storage is damaged, its file has changed, it exceeds
    /// [`Limit::Expansion`], or memory runs out.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        self.borrowed()?.map_or_else(|| self.collect().map(Cow::Owned), |bytes| Ok(Cow::Borrowed(bytes)))
    }

    /// The elements in row-major order. Borrowed if they are stored that way, at an address aligned for `T`.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes). Also if `T` is not the tensor's type, or a `bool` is neither 0 nor 1.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        self.require_type::<T>()?;
        match self.borrowed()?.and_then(|bytes| bytemuck::checked::try_cast_slice(bytes).ok()) {
            Some(values) => Ok(Cow::Borrowed(values)),
            None => self.to_vec().map(Cow::Owned),
        }
    }

    /// The elements in row-major order, copied once.
    ///
    /// # Errors
    ///
    /// As [`values`](Self::values).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.require_type::<T>()?;
        self.collect()
    }

    /// Writes the elements into `out`, in row-major order. A buffer of `u8` takes the bytes of any type.
    ///
    /// # Errors
    ///
    /// As [`values`](Self::values), and if `out` has another size than the tensor.
    pub fn read_into<T: Element>(&self, out: &mut [T]) -> Result<()> {
        if T::DTYPE != DType::UInt8 {
            self.require_type::<T>()?;
        }
        self.require_size(size_of_val(out))?;
        if let Some(out) = T::as_bytes_mut(out) {
            return self.fill(out, None);
        }
        let invalid = |_| self.here(error!(Malformed, "a bool is neither 0 nor 1; cast the tensor to uint8"));
        out.copy_from_slice(bytemuck::checked::try_cast_slice(&self.to_bytes()?).map_err(invalid)?);
        Ok(())
    }

    /// Writes what [`bytes`](Self::bytes) would give, holding at most 32 MiB of it in memory.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes), and if writing fails.
    pub fn write_to(&self, mut out: impl Write) -> Result<()> {
        let options = ReadOptions::new().buffer_bytes(8 << 20);
        options.stream([self], |chunk| Ok(out.write_all(chunk.bytes()).map_err(Error::io)?))
    }

    /// Asks the system to start reading this tensor from the disk, and returns without waiting for it.
    /// Nothing is asked of a [`Source`](crate::Source).
    ///
    /// # Errors
    ///
    /// If the header in front of its storage is damaged.
    pub fn prefetch(&self) -> Result<()> {
        let mut checked = Ok(());
        let named = self.view().inputs(&self.view().whole(), &mut |storage, range| {
            let (frame, Some(disk)) = (storage.frame(), storage.frame().disk()) else { return };
            match Fetched::default().start(storage) {
                Ok(_) if storage.is_packed() => disk.prefetch(frame.start()..frame.start() + frame.len()),
                Ok(start) => disk.prefetch(range.shifted(frame.start() + start)),
                Err(error) => checked = Err(error),
            }
        });
        named.and(checked).map_err(|error| self.here(error))
    }

    pub(super) fn require_type<T: Element>(&self) -> Result<()> {
        if T::DTYPE == self.dtype() {
            return Ok(());
        }
        Err(self.here(error!(WrongType, "it is {}, not {}; `cast` converts", self.dtype(), T::DTYPE)))
    }

    pub(super) fn require_size(&self, buffer_len: usize) -> Result<()> {
        if buffer_len == self.byte_len() {
            return Ok(());
        }
        Err(self.here(error!(
            InvalidArgument,
            "it has {} bytes, and the buffer {buffer_len}",
            self.byte_len_u64()
        )))
    }

    fn borrowed(&self) -> Result<Option<&[u8]>> {
        let fetched = Fetched { borrows_maps: true, ..Fetched::default() };
        self.view().slice(&self.view().whole(), &fetched).map_err(|error| self.here(error))
    }

    /// As [`bytes`](Self::bytes), but always a copy, so that it is checked and touches no map.
    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        self.collect()
    }

    fn collect<T: Element>(&self) -> Result<Vec<T>> {
        let allocate = || {
            self.view().require_data()?;
            self.context().check(Limit::Expansion, self.byte_len_u64())?;
            self.view().require_fit_in_memory()?;
            zeroed_vec(self.byte_len() / size_of::<T>())
        };
        let mut values = allocate().map_err(|error| self.here(error))?;
        let pager = (self.byte_len() >= 2 * BATCH).then(|| Pager::new(vec![HugePages::within(&values)]));
        match T::as_bytes_mut(&mut values) {
            Some(out) => self.fill(out, pager.as_ref())?,
            None => self.read_into(&mut values)?,
        }
        Ok(values)
    }

    fn fill(&self, out: &mut [u8], pager: Option<&Pager>) -> Result<()> {
        let (view, options) = (self.view(), &self.context().options);
        let is_one_read = view.as_stored().is_some_and(|stored| {
            let frame = stored.storage.frame();
            let is_unchecked_memory = frame.in_memory().is_some() && !stored.storage.awaits_crc();
            is_unchecked_memory || frame.source().is_none() && view.is_contiguous()
        });
        // A loop over small tensors should not pay for a schedule each.
        if is_one_read && out.len() < BATCH / 16 && options.observer.is_none() {
            return view.fill(&view.whole(), &Fetched::default(), out).map_err(|error| self.here(error));
        }
        ReadOptions::new().fill_places(&[self], vec![out], pager)
    }
}
