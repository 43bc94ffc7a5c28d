//! One stored tensor.

use std::fmt;

use smallvec::SmallVec;

use crate::error::reserve;
use crate::{DType, Element, Error, ErrorKind, Result};

pub(crate) type Shape = SmallVec<[usize; 3]>;

/// A named tensor whose data is borrowed from the file.
///
/// A model's options are variables too: numbers and flags have rank 0, and text is `int8` of rank 1.
#[derive(Clone)]
pub struct Variable<'a> {
    pub(crate) name: Box<str>,
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) data: &'a [u8],
    pub(crate) offset: u64,
    /// The value of a `float32` of rank 0. It is read with the header, so that asking how a weight is quantized
    /// touches no page of a mapped file.
    pub(crate) scalar: Option<f32>,
}

impl<'a> Variable<'a> {
    /// The name as stored, such as `decoder/embeddings/weight`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, outermost first. Empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, row-major and little-endian. The format has no padding, so they are rarely aligned.
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The position of [`data`](Self::data) in the file.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The size of its data in the file.
    pub fn byte_len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// Copies the elements as they are stored. [`Model::dequantize`](crate::Model::dequantize) converts them.
    ///
    /// # Errors
    ///
    /// If `T` is not the variable's type, or memory runs out.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype {
            let message = format!("its type is {}, not {}", self.dtype, T::DTYPE);
            return Err(Error::new(ErrorKind::InvalidArgument, message).in_variable(&self.name));
        }
        let mut values = reserve(self.len()).map_err(|error| error.in_variable(&self.name))?;
        let elements = self.data.chunks_exact(size_of::<T>());
        values.extend(elements.map(|bytes| bytemuck::pod_read_unaligned::<T>(bytes).little_endian()));
        Ok(values)
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of elements at each index of the first axis.
    pub(crate) fn row_len(&self) -> usize {
        self.shape.iter().skip(1).product()
    }
}

impl fmt::Debug for Variable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable")
            .field("name", &self.name)
            .field("dtype", &self.dtype)
            .field("shape", &self.shape)
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}

/// The bytes that a shape takes, or `None` on overflow. Zeros are left out of the check, so that no product of
/// some of an accepted shape's dimensions overflows either.
pub(crate) fn byte_len(dtype: DType, shape: &[usize]) -> Option<usize> {
    let len = shape.iter().try_fold(dtype.size(), |len, &dimension| len.checked_mul(dimension.max(1)))?;
    i64::try_from(len).ok()?;
    Some(if shape.contains(&0) { 0 } else { len })
}
