//! Reading one tensor.

use std::borrow::Cow;
use std::io::Write;

use super::work::{PIECE, Work};
use crate::error::error;
use crate::source::memory::zeroed_vec;
use crate::view::window;
use crate::{DType, Element, Error, Limit, Result, Tensor};

/// The most that writing to a stream holds in memory.
const BATCH: usize = 8 * PIECE;
const PAGE: usize = 4 << 10;

impl Tensor {
    /// The elements as row-major, little-endian bytes. Borrowed if they are stored that way.
    ///
    /// # Errors
    ///
    /// Like every read: if the tensor has no data, its storage is damaged, it exceeds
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
        if size_of_val(out) != self.byte_len() {
            let sizes = error!(
                InvalidArgument,
                "it has {} bytes, and the buffer {}",
                self.byte_len(),
                size_of_val(out)
            );
            return Err(self.here(sizes));
        }
        if let Some(out) = T::as_bytes_mut(out) {
            self.view().require_data().map_err(|error| self.here(error))?;
            let work = Work::new(self.context(), out.len() as u64);
            return work.run(out.len(), Work::jobs(self, &self.view().whole(), out));
        }
        let invalid = |_| self.here(error!(Malformed, "a bool is neither 0 nor 1; cast the tensor to uint8"));
        out.copy_from_slice(bytemuck::checked::try_cast_slice(&self.bytes()?).map_err(invalid)?);
        Ok(())
    }

    /// Writes what [`bytes`](Self::bytes) would give, holding at most 32 MiB of it in memory.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes), and if writing fails.
    pub fn write_to(&self, mut out: impl Write) -> Result<()> {
        self.stream(&Work::on([self].into_iter())?, &mut out)
    }

    /// Asks the system to start reading this tensor from the disk, and returns without waiting for it.
    ///
    /// # Errors
    ///
    /// If the header in front of its storage is damaged.
    pub fn prefetch(&self) -> Result<()> {
        self.view().prefetch(&self.view().whole()).map_err(|error| self.here(error))
    }

    pub(super) fn require_type<T: Element>(&self) -> Result<()> {
        if T::DTYPE == self.dtype() {
            return Ok(());
        }
        Err(self.here(error!(WrongType, "it is {}, not {}; `cast` converts", self.dtype(), T::DTYPE)))
    }

    fn borrowed(&self) -> Result<Option<&[u8]>> {
        self.view().slice(&self.view().whole()).map_err(|error| self.here(error))
    }

    fn collect<T: Element>(&self) -> Result<Vec<T>> {
        let allocate = || {
            self.view().require_data()?;
            self.context().check(Limit::Expansion, self.byte_len() as u64)?;
            zeroed_vec(self.byte_len() / size_of::<T>())
        };
        let mut values = allocate().map_err(|error| self.here(error))?;
        self.read_into(&mut values).map(|()| values)
    }

    pub(crate) fn stream(&self, work: &Work, out: &mut dyn Write) -> Result<()> {
        if let Some(bytes) = self.borrowed()? {
            return bytes.chunks(PIECE).try_for_each(|piece| {
                // Linux writes a page at a time once it meets one that is not mapped yet, which doubles the time.
                piece.iter().step_by(PAGE).for_each(|byte| {
                    std::hint::black_box(*byte);
                });
                out.write_all(piece).map_err(Error::io)?;
                work.advance(piece.len())
            });
        }
        let width = self.dtype().size();
        let mut buffer = zeroed_vec(self.byte_len().min(BATCH)).map_err(|error| self.here(error))?;
        for block in window::blocks(&self.view().whole(), BATCH / width) {
            let batch = &mut buffer[..window::count(&block) * width];
            work.run(batch.len(), Work::jobs(self, &block, batch))?;
            out.write_all(batch).map_err(Error::io)?;
        }
        Ok(())
    }
}
