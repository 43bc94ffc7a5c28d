//! A few thousand elements of any type, and their values in a type that can be computed with.

use bytemuck::Pod;

use crate::kernels::Caster;
use crate::{DType, Element, ReadOptions, Result, Tensor};

/// Elements that stay in the cache once they are widened.
const BLOCK_LEN: usize = 16 << 10;

/// Consecutive elements, as a stream gives them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Block<'b> {
    pub(super) dtype: DType,
    pub(super) bytes: &'b [u8],
}

/// Whether elements of this type are bit patterns rather than single numbers.
pub(super) fn is_opaque(dtype: DType) -> bool {
    !(dtype == DType::Bool || dtype.is_integer() || dtype.is_float() || dtype.is_complex())
}

/// The absolute value of a complex number.
pub(super) fn magnitude([real, imaginary]: [f64; 2]) -> f64 {
    // `hypot` is many times slower, and needed only where the squares leave the normal range.
    let squared = real * real + imaginary * imaginary;
    if squared.is_normal() || [real, imaginary] == [0.0; 2] { squared.sqrt() } else { real.hypot(imaginary) }
}

/// Visits all elements of `tensor`, in row-major order.
pub(super) fn for_each_block(
    options: &ReadOptions,
    tensor: &Tensor,
    mut visit: impl FnMut(Block<'_>),
) -> Result<()> {
    options.stream([tensor], |chunk| {
        Block::split(tensor.dtype(), chunk.bytes()).for_each(&mut visit);
        Ok(())
    })
}

impl<'b> Block<'b> {
    pub(super) fn split(dtype: DType, bytes: &'b [u8]) -> impl Iterator<Item = Self> {
        bytes.chunks(BLOCK_LEN * dtype.size()).map(move |bytes| Self { dtype, bytes })
    }

    pub(super) fn len(self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// The elements as `T`, which must be complex if they are. Opaque ones count as unsigned integers.
    pub(super) fn widen<T: Element + Pod>(self) -> Vec<T> {
        let dtype = match self.dtype.size() {
            1 if is_opaque(self.dtype) => DType::UInt8,
            2 if is_opaque(self.dtype) => DType::UInt16,
            _ => self.dtype,
        };
        let mut values = vec![T::zeroed(); self.len()];
        let caster = Caster::new(dtype, T::DTYPE).expect("only complex to real has no cast");
        caster.run(&self.bytes[..self.len() * dtype.size()], bytemuck::cast_slice_mut(&mut values));
        values
    }

    /// The values, or for complex ones their magnitudes. A large integer is rounded.
    pub(super) fn reals(self) -> Vec<f64> {
        if self.dtype.is_complex() { self.widen().into_iter().map(magnitude).collect() } else { self.widen() }
    }
}
