//! 8-bit floats `P`, times `P_scale` or `P_scale_inv`, which despite its name multiplies too.
//!
//! `P` is a layer's `weight` or a stack of experts. It has a scale for all, for each row, or for each block.

use super::{Layer, Scheme};
use crate::derive::dequantize::parts::{Parts, is_float8, stem_before};
use crate::derive::dequantize::settings::block;
use crate::view::{Dims, Grouped, View, WHOLE};
use crate::{DType, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["fp8", "fbgemm_fp8"],
    signs: &[(".weight", ".weight_scale"), (".weight", ".weight_scale_inv"), (".weight", ".scale_weight")],
    needs_settings: false,
    check: |_| Ok(()),
    stem_of,
    output: "",
    read_ahead: &[],
    read,
};

pub(super) fn stem_of(tensor: &Tensor) -> Option<&str> {
    let of_weight = || stem_before(tensor, &["_scale"]).filter(|stem| stem.ends_with(".weight"));
    let codes = || (is_float8(tensor.dtype()) && tensor.shape().len() > 1).then(|| tensor.name());
    stem_before(tensor, &["_scale_inv"]).or_else(of_weight).or_else(codes)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, stated) = (parts.float8("")?, &parts.settings["weight_block_size"]);
    let suffix = if parts.has("_scale_inv") || !(stated.is_null() || parts.has("_scale")) {
        "_scale_inv"
    } else {
        "_scale"
    };
    let is_exponent = parts.any(suffix)?.dtype() == DType::UInt8 && parts.settings["scale_fmt"] == "ue8m0";
    let scales = if is_exponent { parts.exponents(suffix)? } else { parts.float(suffix)? };
    if stated.is_null() {
        return Ok(("fp8".into(), without_blocks(parts, codes, suffix, scales)?));
    }
    // The shapes cannot tell the size of a block, because those at the edges are short.
    let mut group = Dims::from_elem(1, codes.shape().len().saturating_sub(2));
    group.extend(block(stated, "weight_block_size")?);
    Ok(("fp8".into(), Grouped::new(codes, scales, &group).finish()?))
}

/// With one scale, or one for each row of a matrix.
pub(super) fn without_blocks(parts: &Parts<'_>, codes: View, suffix: &str, scales: View) -> Result<View> {
    match (codes.shape(), scales.shape()) {
        _ if scales.len() == 1 => Grouped::whole(codes, &scales)?.finish(),
        (&[rows, _], &[len] | &[len, 1]) if len == rows => {
            Grouped::along_rows(codes, scales.reshape(&[rows, 1])?, WHOLE).finish()
        }
        _ => Err(parts.misfit(suffix, &scales, "without a weight_block_size one number or one for each row")),
    }
}
