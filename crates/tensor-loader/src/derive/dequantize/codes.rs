//! What a tensor's type and shape tell of whether it holds codes.

use crate::{DType, Tensor};

/// Whether a tensor looks like the codes of a scheme, which are matrices of narrow types or packed integers.
pub(super) fn may_be_codes(tensor: &Tensor) -> bool {
    let dtype = tensor.dtype();
    let is_narrow = dtype != DType::Bool && dtype.size() <= if dtype.is_integer() { 4 } else { 1 };
    // bitsandbytes may declare its bytes as floats, but their description gives them away.
    is_narrow
        && tensor.entry().array.own_quantization().is_none()
        && (tensor.shape().len() > 1 || tensor.name().contains(".quant_state."))
}

/// Whether it is a type of 8-bit codes, as opposed to one that only scales have.
pub(super) fn is_float8(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, Float8E4M3Fn | Float8E5M2 | Float8E4M3Fnuz | Float8E5M2Fnuz)
}
