//! 8-bit floats with a scale for all, for each row, or for each block.
//!
//! Most producers continue the name of the codes `P`, a layer's `weight` or a stack of experts: `P_scale`, or
//! `P_scale_inv`, which multiplies too unless it is GPTQModel's. Mistral and DeepSeek put the scale beside
//! `X.weight`, and the latter has experts of 4-bit floats in `int8`.

use super::{MICROSCALED, Needs, Read, Scheme, float4};
use crate::derive::dequantize::codes::{is_float8, may_be_codes};
use crate::derive::dequantize::form::{Layer, Role};
use crate::derive::dequantize::known::{CALIBRATION, COMMON};
use crate::derive::dequantize::parts::{Parts, Scope, stem_before};
use crate::derive::dequantize::settings::{block, require_known};
use crate::error::bail;
use crate::view::{Dims, Grouped, View, WHOLE};
use crate::{DType, Result, Tensor};

const INVERSE: &str = "_scale_inv";
const MISTRAL: &str = ".qscale_weight";
const DEEPSEEK: &str = ".scale";

pub(super) const SCHEME: Scheme = Scheme {
    name: "fp8",
    methods: &["fp8", "fbgemm_fp8", "mxfp8"],
    signs: &[],
    needs: Needs::NoOtherSettings,
    stem_of: |tensor, scope| match scope.settings.method.is_empty() {
        true => {
            scaled(tensor).filter(|codes| scope.part(codes, "").is_some_and(|codes| may_be_codes(&codes)))
        }
        // transformers leaves a layer that fits no blocks as it is, beside a scale that it never sets.
        false if scope.is_vouched("weight_scale_inv") => {
            stem_of(tensor).filter(|codes| scope.part(codes, "").is_none_or(|codes| may_be_codes(&codes)))
        }
        false => stem_of(tensor),
    },
    output: "",
    puts_outputs_first: false,
    roles: &[("_scale", Role::Scales), (INVERSE, Role::Scales)],
    read_ahead: &[],
    reader: |scope| reader(scope, read),
};

pub(super) const IN_MODULE: Scheme = Scheme {
    stem_of: in_module,
    output: ".weight",
    roles: &[(MISTRAL, Role::Scales), (DEEPSEEK, Role::Scales)],
    reader: |scope| reader(scope, read_in_module),
    ..SCHEME
};

const READ: &[&str] = &[
    "weight_block_size",
    "scale_fmt",
    "weight_scale_method",
    "weight_scale_semantics",
    "qformat_weight",
    "store_dtype",
    "dynamic",
];
/// They concern activations, or repeat the types and shapes of the tensors.
const HARMLESS: &[&str] = &[
    "act_per_tensor",
    "activation_scale_ub",
    "activation_scheme",
    "qscheme_act",
    "bits",
    "checkpoint_format",
    "expert_dtype",
    "fmt",
    "format",
    "group_size",
    "is_checkpoint_fp8_serialized",
    "is_per_channel",
    "pack_dtype",
    "weight_per_tensor",
];

fn reader<'s>(scope: &Scope<'s>, read: fn(&mut Parts<'_>) -> Result<Layer>) -> Result<Read<'s>> {
    let settings = &scope.settings.json;
    require_known(settings, "scale_fmt", &["float", "ue8m0"])?;
    require_known(settings, "weight_scale_method", &["tensor", "row", "block"])?;
    require_known(settings, "weight_scale_semantics", &["inverse"])?;
    require_known(settings, "store_dtype", &["fp8"])?;
    require_known(settings, "qformat_weight", &["fp8_e4m3"])?;
    scope.account_for(settings, &[COMMON, CALIBRATION, READ, HARMLESS])?;
    scope.account_for_rules(&[])?;
    Ok(Box::new(read))
}

/// The codes whose scale this is.
fn scaled(tensor: &Tensor) -> Option<&str> {
    let of_weight = || stem_before(tensor, &["_scale"]).filter(|stem| stem.ends_with(".weight"));
    stem_before(tensor, &[INVERSE]).or_else(of_weight)
}

/// Where settings call the model quantized, so that each matrix of 8-bit floats needs a scale.
pub(super) fn stem_of(tensor: &Tensor) -> Option<&str> {
    scaled(tensor).or_else(|| (is_float8(tensor.dtype()) && tensor.shape().len() > 1).then(|| tensor.name()))
}

/// Many a norm has a `scale` too.
fn in_module<'t>(tensor: &'t Tensor, scope: &Scope<'_>) -> Option<&'t str> {
    let has_codes = |stem: &&str| {
        tensor.dtype() == DType::Float8E8M0Fnu
            || scope
                .part(stem, ".weight")
                .is_some_and(|codes| codes.shape().len() > 1 && is_float8(codes.dtype()))
    };
    let deepseek = || stem_before(tensor, &[DEEPSEEK]).filter(has_codes);
    stem_before(tensor, &[MISTRAL]).or_else(deepseek)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, settings) = (parts.float8("")?, parts.settings());
    if parts.has("_scale") || (!parts.has(INVERSE) && settings["weight_block_size"].is_null()) {
        return Layer::new("fp8", 8, with_scales(parts, codes, "_scale")?);
    }
    if settings.is_null() {
        bail!(Unsupported, "some producers multiply by {:?}, and others divide", parts.name(INVERSE));
    }
    if ["weight_scale_semantics", "weight_scale_method"].iter().all(|key| settings[key].is_null()) {
        return Layer::new("fp8", 8, with_scales(parts, codes, INVERSE)?);
    }
    // GPTQModel casts its scales with the model as it loads them, so these are the weights that it runs. In
    // `float16` they can overflow, which is not worth copying.
    let (scales, is_rounded) = (parts.float(INVERSE)?, parts.scope.settings.is_bfloat16);
    let scales = if is_rounded { scales.cast(DType::BFloat16)? } else { scales };
    Layer::new("fp8 inverse", 8, grouped(parts, codes, INVERSE, scales)?.dividing())
}

fn read_in_module(parts: &mut Parts<'_>) -> Result<Layer> {
    let suffix = if parts.has(MISTRAL) { MISTRAL } else { DEEPSEEK };
    if parts.any(".weight")?.dtype() == DType::Int8 && suffix == DEEPSEEK {
        let words = parts.any(".weight")?.reinterpret(DType::UInt8)?;
        return Layer::new("mxfp4", 4, float4(&words, parts.exponents(suffix)?, MICROSCALED)?);
    }
    let codes = parts.float8(".weight")?;
    Layer::new("fp8", 8, with_scales(parts, codes, suffix)?)
}

fn with_scales(parts: &mut Parts<'_>, codes: View, suffix: &str) -> Result<Grouped> {
    let (settings, is_microscaled) = (parts.settings(), parts.scope.settings.method == "mxfp8");
    let is_exponent =
        parts.any(suffix)?.dtype() == DType::UInt8 && (is_microscaled || settings["scale_fmt"] == "ue8m0");
    let scales = if is_exponent { parts.exponents(suffix)? } else { parts.float(suffix)? };
    grouped(parts, codes, suffix, scales)
}

fn grouped(parts: &Parts<'_>, codes: View, suffix: &str, scales: View) -> Result<Grouped> {
    let (settings, is_microscaled) = (parts.settings(), parts.scope.settings.method == "mxfp8");
    // The shapes cannot tell the size of a block, because those at the edges are short.
    let size = match &settings["weight_block_size"] {
        stated if stated.is_null() && is_microscaled => [1, MICROSCALED],
        stated if stated.is_null() || scales.shape().is_empty() => {
            return without_blocks(parts, codes, suffix, scales);
        }
        stated => block(stated, "weight_block_size")?,
    };
    Ok(in_blocks(codes, scales, size))
}

pub(super) fn in_blocks(codes: View, scales: View, size: [usize; 2]) -> Grouped {
    let mut group = Dims::from_elem(1, codes.shape().len().saturating_sub(2));
    group.extend(size);
    Grouped::new(codes, scales, &group)
}

/// With one scale, or one for each row of a matrix, or for each matrix of a stack.
pub(super) fn without_blocks(parts: &Parts<'_>, codes: View, suffix: &str, scales: View) -> Result<Grouped> {
    match (codes.shape(), scales.shape()) {
        _ if scales.len() == 1 => Grouped::whole(codes, &scales),
        (&[rows, _], &[len] | &[len, 1]) if len == rows => {
            Ok(Grouped::along_rows(codes, scales.reshape(&[rows, 1])?, WHOLE))
        }
        (&[experts, _, _], &[len] | &[len, 1, 1]) if len == experts => {
            Ok(in_blocks(codes, scales.reshape(&[experts, 1, 1])?, [WHOLE; 2]))
        }
        _ => Err(parts.misfit(suffix, &scales, "without a weight_block_size one number or one for each row")),
    }
}
