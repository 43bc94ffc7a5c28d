//! Tensors from the caller's memory, to be saved.

use std::sync::Arc;

use crate::catalog::KeyPath;
use crate::context::Context;
use crate::error::{bail, error};
use crate::source::memory::AsBytes;
use crate::source::{Region, Storage};
use crate::view::{Stored, View};
use crate::{DType, Element, OpenOptions, Result, Source, Tensor};

impl Tensor {
    /// Takes row-major values, without a copy.
    ///
    /// # Errors
    ///
    /// If the shape has another number of elements.
    pub fn from_vec<T: Element>(name: &str, values: Vec<T>, shape: &[usize]) -> Result<Self> {
        Self::from_bytes(name, T::DTYPE, AsBytes(values), shape)
    }

    /// Copies row-major values.
    ///
    /// # Errors
    ///
    /// If the shape has another number of elements.
    pub fn from_slice<T: Element>(name: &str, values: &[T], shape: &[usize]) -> Result<Self> {
        Self::from_vec(name, values.to_vec(), shape)
    }

    /// Takes any owner of row-major, little-endian bytes, without a copy.
    ///
    /// # Errors
    ///
    /// If the shape needs another number of bytes.
    pub fn from_bytes(
        name: &str,
        dtype: DType,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        shape: &[usize],
    ) -> Result<Self> {
        let context = Context::new(None, &OpenOptions::default());
        Self::of_row_major(name, dtype, Region::given(&context, bytes), shape)
    }

    /// As [`from_bytes`](Self::from_bytes), for elements that lie `strides` apart along each axis, counted in
    /// elements from the first byte.
    ///
    /// ```
    /// use tensor_loader::{DType, Tensor};
    ///
    /// let columns = Tensor::from_strided_bytes("w", DType::UInt8, [1u8, 2, 3, 4, 5], &[2, 2], &[1, 3])?;
    /// assert_eq!(columns.to_vec::<u8>()?, [1, 4, 2, 5]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Unless each axis has a stride, and each element lies within `bytes`.
    pub fn from_strided_bytes(
        name: &str,
        dtype: DType,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        if shape.len() != strides.len() {
            bail!(
                InvalidArgument,
                "tensor {name:?}: the shape {shape:?} cannot have the strides {strides:?}"
            );
        }
        let context = Context::new(None, &OpenOptions::default());
        let stored = Stored::new(Storage::new(Region::given(&context, bytes)), 0);
        let view = View::stored(dtype, shape, strides, stored)
            .map_err(|cause| error!(InvalidArgument, "tensor {name:?}: {cause}"))?;
        // The limits are for what a file claims. The caller's own broadcast is as large as it says.
        context.add_input(view.byte_len_u64());
        Ok(Self::of_callers(name, &context, view))
    }

    /// Takes row-major, little-endian bytes that are fetched by range as they are read, such as those of a GPU.
    /// Saving the tensor then needs only a few buffers.
    ///
    /// # Errors
    ///
    /// If the shape needs another number of bytes.
    pub fn from_source(
        name: &str,
        dtype: DType,
        source: impl Source + 'static,
        shape: &[usize],
    ) -> Result<Self> {
        let context = Context::new(None, &OpenOptions::default());
        Self::of_row_major(name, dtype, Region::of_source(&context, Box::new(source), None)?, shape)
    }

    fn of_row_major(name: &str, dtype: DType, region: Region, shape: &[usize]) -> Result<Self> {
        if shape.iter().try_fold(dtype.size() as u64, |bytes, &len| bytes.checked_mul(len as u64))
            != Some(region.len())
        {
            bail!(
                InvalidArgument,
                "tensor {name:?}: {} bytes are not {dtype} of shape {shape:?}",
                region.len()
            );
        }
        let context = region.context().clone();
        Ok(Self::of_callers(name, &context, View::row_major(dtype, shape, Storage::new(region))?))
    }

    fn of_callers(name: &str, context: &Arc<Context>, view: View) -> Self {
        let mut path = KeyPath::default();
        path.push(name);
        Self::named(context, &path, view.into())
    }
}
