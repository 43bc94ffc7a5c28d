//! MLX: `X.weight` is `[..., O, I * bits / 32]` words, and `X.scales` is `[..., O, N]`.
//!
//! The shapes give only the product of the bits and the size of a group, so the settings must be read.

use super::{Layer, Scheme, float4, unpack_rows};
use crate::derive::dequantize::parts::{Parts, stem_before};
use crate::derive::dequantize::settings::{positive, require_known};
use crate::error::bail;
use crate::view::Grouped;
use crate::{DType, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["mlx"],
    signs: &[(".weight", ".scales")],
    needs_settings: true,
    check: |settings| require_known(settings, "mode", MODES),
    stem_of,
    output: ".weight",
    read_ahead: &[],
    read,
};

const MODES: &[&str] = &["affine", "mxfp4", "nvfp4", "mxfp8"];

fn stem_of(tensor: &Tensor) -> Option<&str> {
    let suffixes: &[_] = if tensor.dtype() == DType::UInt32 { &[".weight"] } else { &[".scales", ".biases"] };
    stem_before(tensor, suffixes).filter(|_| tensor.shape().len() > 1)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let words = parts.typed(".weight", DType::UInt32)?;
    // An entry under a layer's name replaces all settings, so without a mode it is affine whatever the model's.
    let settings =
        Some(&parts.settings[&parts.full_stem]).filter(|own| own.is_object()).unwrap_or(parts.settings);
    require_known(settings, "mode", MODES)?;
    let mode = settings["mode"].as_str().unwrap_or("affine").to_lowercase();
    let setting = |key: &str, default: usize| {
        if settings[key].is_null() { Ok(default) } else { positive(&settings[key], key) }
    };
    let (usual_bits, usual_group) = match &*mode {
        "affine" => (4, 64),
        "mxfp4" => (4, 32),
        "nvfp4" => (4, 16),
        _ => (8, 32),
    };
    let (bits, group) = (setting("bits", usual_bits)?, setting("group_size", usual_group)?);
    let codes = unpack_rows(&words, bits)?;
    if !codes.shape().last().is_some_and(|inputs| inputs.is_multiple_of(group)) {
        bail!(Malformed, "values of shape {:?} do not fall into groups of {group}", codes.shape());
    }
    let values = match (&*mode, bits) {
        ("affine", _) => {
            let (scales, biases) = (parts.float(".scales")?, parts.float(".biases")?);
            let biases = parts.shaped(".biases", biases, scales.shape())?;
            return Ok((
                format!("mlx int{bits}"),
                Grouped::along_rows(codes, scales, group).bias(biases).finish()?,
            ));
        }
        _ if parts.has(".biases") => bail!(Malformed, "it has biases, which the mode {mode} has not"),
        ("mxfp4", 4) => float4(&words, parts.exponents(".scales")?, group)?,
        ("nvfp4", 4) => {
            float4(&words, parts.typed(".scales", DType::UInt8)?.reinterpret(DType::Float8E4M3Fn)?, group)?
        }
        ("mxfp8", 8) => {
            Grouped::along_rows(codes.reinterpret(DType::Float8E4M3Fn)?, parts.exponents(".scales")?, group)
                .finish()?
        }
        _ => bail!(Malformed, "the mode {mode} has no codes of {bits} bits"),
    };
    Ok((format!("mlx {mode}"), values))
}
