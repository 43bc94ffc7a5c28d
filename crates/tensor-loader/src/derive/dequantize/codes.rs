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

/// Whether it is what Keras's `quantize` makes of a weight. Its newer files only number a layer's variables.
pub(super) fn is_codes_of_keras(tensor: &Tensor) -> bool {
    let Some((group, key)) = tensor.name().rsplit_once('/') else { return false };
    matches!(tensor.dtype(), DType::Int8 | DType::UInt8)
        && may_be_codes(tensor)
        && (["kernel", "embeddings", "reverse_embeddings"].contains(&key)
            || group.rsplit('/').next() == Some("vars"))
}

/// Whether it is a type of 8-bit codes, as opposed to one that only scales have.
pub(super) fn is_float8(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, Float8E4M3Fn | Float8E5M2 | Float8E4M3Fnuz | Float8E5M2Fnuz)
}
