//! AWQ's two arrangements of 4-bit codes, which model folders and CTranslate2 share.

use super::{ByColumns, Grouped, View};
use crate::error::bail;
use crate::kernels::{Order, Packing, Sharing};
use crate::{DType, Result};

const BITS: usize = 4;
const PER_WORD: usize = 8;

/// For `O` outputs and `I` inputs in `N` groups:
///
/// | | codes | zero points | scales |
/// |---|---|---|---|
/// | GEMM | `[I, O/8]` | `[N, O/8]` | `[N, O]` |
/// | GEMV | `[O, I/8]` | `[O, Z]`, padded | `[O, 8Z]` |
#[derive(Clone, Copy)]
pub(crate) struct Awq {
    pub(crate) is_gemm: bool,
    pub(crate) group_size: usize,
}

impl Awq {
    pub(crate) const SCHEME: &str = "awq int4";

    /// GEMV pads the words of zero points in a row to a multiple of this, as its kernels take them.
    pub(crate) fn padded_words(self) -> usize {
        (128 / self.group_size.max(1)).max(1)
    }

    /// The `float32` weight, as `[O, I]`.
    pub(crate) fn values(self, codes: &View, scales: &View, zeros: &View) -> Result<View> {
        let (&[rows, words], DType::Int32, DType::Int32) = (codes.shape(), codes.dtype, zeros.dtype) else {
            bail!(Malformed, "its codes and zero points are not matrices of int32");
        };
        let unpacked = words.saturating_mul(PER_WORD);
        let shape = if self.is_gemm { [unpacked, rows] } else { [rows, unpacked] };
        let groups = Grouped::grid(&shape, &[1, self.group_size])[1];
        let zero_shape = match self.is_gemm {
            true => [groups, words],
            false => [rows, groups.div_ceil(PER_WORD).next_multiple_of(self.padded_words())],
        };
        let scale_shape = [zero_shape[0], zero_shape[1].saturating_mul(PER_WORD)];
        for (what, part, shape) in [("scales", scales, scale_shape), ("zero points", zeros, zero_shape)] {
            if part.shape() != shape {
                bail!(
                    Malformed,
                    "its {what} have the shape {:?}, but its settings imply {shape:?}",
                    part.shape()
                );
            }
        }
        if self.is_gemm {
            let packing = Packing { bits: BITS, order: Order::EvenThenOdd };
            let (scales, zeros) = (scales.clone(), zeros.unpack(1, unpacked, BITS, packing.order)?);
            let stored =
                ByColumns { words: codes.clone(), packing, sharing: Sharing::Outputs, scales, zeros };
            return stored.values(shape, self.group_size, None);
        }
        let unpack = |words: &View, len| words.unpack(1, len, BITS, Order::Rising);
        Grouped::along_rows(unpack(codes, unpacked)?, scales.narrow(1, 0..groups)?, self.group_size)
            .zero(Some(unpack(zeros, groups)?))
            .finish()
    }
}
