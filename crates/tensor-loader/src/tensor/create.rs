//! Tensors from the caller's memory, to be saved.

use crate::catalog::KeyPath;
use crate::context::Context;
use crate::error::bail;
use crate::source::memory::AsBytes;
use crate::source::{Region, Storage};
use crate::view::View;
use crate::{DType, Element, OpenOptions, Result, Tensor};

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
        let region = Region::given(&context, bytes);
        if shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len)) != Some(region.len()) {
            bail!(
                InvalidArgument,
                "tensor {name:?}: {} bytes are not {dtype} of shape {shape:?}",
                region.len()
            );
        }
        let mut path = KeyPath::default();
        path.push(name);
        Ok(Self::named(&context, &path, View::row_major(dtype, shape, Storage::new(region))?.into()))
    }
}
