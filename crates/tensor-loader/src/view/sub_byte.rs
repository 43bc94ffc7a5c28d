//! Types that may be narrower than a byte, and are then packed over the flattened tensor, lowest bits first.

use std::sync::Arc;

use super::{Dims, View};
use crate::error::bail;
use crate::kernels::Order;
use crate::source::Storage;
use crate::{DType, Result};

impl View {
    /// A row-major view of the type that NumPy or `ml_dtypes` call `name`. Integers below eight bits are widened to
    /// a byte. What no [`DType`] can stand for is [`Unsupported`](crate::ErrorKind::Unsupported).
    pub(crate) fn of_named_type(name: &str, shape: &[usize], storage: Arc<Storage>) -> Result<Self> {
        match (name, shape) {
            ("uint4", _) => Self::narrow_integers(4, shape, storage),
            ("uint2", _) => Self::narrow_integers(2, shape, storage),
            ("int4", _) => Self::narrow_integers(4, shape, storage)?.sign_extended(4),
            ("int2", _) => Self::narrow_integers(2, shape, storage)?.sign_extended(2),
            ("float4_e2m1fn", [rows @ .., row]) if row % 2 == 0 => {
                Self::row_major(DType::Float4E2M1FnX2, &[rows, &[row / 2]].concat(), storage)
            }
            ("float4_e2m1fn", _) => {
                bail!(Unsupported, "rows of 4-bit floats that end within a byte are not supported")
            }
            _ => match DType::named(name) {
                Some(dtype) => Self::row_major(dtype, shape, storage),
                None => bail!(Unsupported, "the type {name} is not supported"),
            },
        }
    }

    fn narrow_integers(bits: usize, shape: &[usize], storage: Arc<Storage>) -> Result<Self> {
        let whole = Self::absent(DType::UInt8, shape)?;
        // Rows that fill their bytes are unpacked one by one, which keeps a window of columns cheap.
        let mut rows = match shape.last() {
            Some(row) if row % (8 / bits) == 0 => Dims::from(shape),
            _ => whole.require_addressable().map(|()| Dims::from_elem(whole.len(), 1))?,
        };
        let (axis, len) = (rows.len() - 1, rows[rows.len() - 1]);
        rows[axis] = len.div_ceil(8 / bits);
        Self::row_major(DType::UInt8, &rows, storage)?.unpack(axis, len, bits, Order::Rising)?.reshape(shape)
    }

    fn sign_extended(&self, bits: u8) -> Result<Self> {
        let sign = 1 << (bits - 1);
        let extend = move |bytes: &mut [u8]| {
            bytes.iter_mut().for_each(|byte| *byte = (*byte ^ sign).wrapping_sub(sign))
        };
        self.changed(extend)?.reinterpret(DType::Int8)
    }
}
