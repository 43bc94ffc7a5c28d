//! MLX: `X.weight` is `[..., O, I * bits / 32]` words, and `X.scales` is `[..., O, N]`.
//!
//! The shapes give only the product of the bits and the size of a group, so the settings must be read.

use foldhash::HashSet;
use serde_json::Value;

use super::{Needs, Read, Scheme, float4, unpack_rows};
use crate::derive::dequantize::form::{Layer, Role};
use crate::derive::dequantize::json::members;
use crate::derive::dequantize::known::COMMON;
use crate::derive::dequantize::parts::{Parts, Scope, stem_before};
use crate::derive::dequantize::settings::{positive, require_known};
use crate::error::bail;
use crate::kernels::Order;
use crate::view::Grouped;
use crate::{DType, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    name: "mlx",
    methods: &["mlx"],
    signs: &[(".weight", ".scales")],
    needs: Needs::Settings,
    stem_of,
    output: ".weight",
    puts_outputs_first: false,
    roles: &[(".scales", Role::Scales), (".biases", Role::Biases)],
    read_ahead: &[],
    reader,
};

const MODES: &[&str] = &["affine", "mxfp4", "nvfp4", "mxfp8"];
const READ: &[&str] = &["bits", "group_size", "mode"];
const AFFINE_BITS: [usize; 6] = [2, 3, 4, 5, 6, 8];

fn reader<'s>(scope: &Scope<'s>) -> Result<Read<'s>> {
    require_known(&scope.settings.json, "mode", MODES)?;
    for (key, value) in members(&scope.settings.json) {
        // Under the name of a layer stand its own settings, or whether it has those of the model.
        let is_layer = key.contains('.')
            || key == "lm_head"
            || scope.part(scope.component_prefix, &format!("{key}.weight")).is_some();
        match is_layer && (value.is_object() || value.is_boolean()) {
            true => scope.account_for(value, &[READ]).map_err(|error| error.at(format_args!("{key:?}")))?,
            false => scope.account_for_one(key, value, &[COMMON, READ])?,
        }
    }
    let is_stray = |(key, value): &(&String, &Value)| {
        value.is_object() && scope.part(scope.component_prefix, &format!("{key}.weight")).is_none()
    };
    let strays: HashSet<_> = members(&scope.settings.json).filter(is_stray).map(|(key, _)| &**key).collect();
    let stray_ends: HashSet<_> = strays.iter().flat_map(|name| ends(name)).collect();
    Ok(Box::new(move |parts| {
        let name = parts.full_stem();
        if parts.settings().get(name).is_none()
            && (stray_ends.contains(name) || ends(name).any(|end| strays.contains(end)))
        {
            bail!(Unsupported, "the settings seem to have its entry under another name");
        }
        read(parts)
    }))
}

/// `name` without its first keys.
fn ends(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('.').take(8).map(|(at, _)| &name[at + 1..])
}

fn stem_of<'t>(tensor: &'t Tensor, _: &Scope<'_>) -> Option<&'t str> {
    let suffixes: &[_] = if tensor.dtype() == DType::UInt32 { &[".weight"] } else { &[".scales", ".biases"] };
    stem_before(tensor, suffixes).filter(|_| tensor.shape().len() > 1)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let words = parts.typed(".weight", DType::UInt32)?;
    // An entry under a layer's name replaces all settings, so without a mode it is affine whatever the model's.
    let own = parts.settings().get(parts.full_stem()).filter(|own| own.is_object());
    let settings = own.unwrap_or(parts.settings());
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
    let (mut bits, group) = (setting("bits", usual_bits)?, setting("group_size", usual_group)?);
    // A mixed recipe may leave a layer without its entry. Its groups are then those of the model.
    if own.is_none() && mode == "affine" {
        let length = |shape: &[usize], each: usize| shape.last().map(|len| len.saturating_mul(each));
        let inputs = length(parts.any(".scales")?.shape(), group);
        let fits =
            |bits: &usize| inputs.map(|inputs| inputs.saturating_mul(*bits)) == length(words.shape(), 32);
        bits = Some(bits).filter(fits).or(AFFINE_BITS.into_iter().find(fits)).unwrap_or(bits);
    }
    let codes = unpack_rows(&words, bits, Order::Rising)?;
    if !codes.shape().last().is_some_and(|inputs| inputs.is_multiple_of(group)) {
        bail!(Malformed, "values of shape {:?} do not fall into groups of {group}", codes.shape());
    }
    let values = match (&*mode, bits) {
        ("affine", _) => {
            let (scales, biases) = (parts.float(".scales")?, parts.float(".biases")?);
            let biases = parts.shaped(".biases", biases, scales.shape())?;
            return Layer::new(
                format!("mlx int{bits}"),
                bits,
                Grouped::along_rows(codes, scales, group).bias(biases),
            );
        }
        _ if parts.has(".biases") => bail!(Malformed, "it has biases, which the mode {mode} has not"),
        ("mxfp4", 4) => float4(&words, parts.exponents(".scales")?, group)?,
        ("nvfp4", 4) => {
            float4(&words, parts.typed(".scales", DType::UInt8)?.reinterpret(DType::Float8E4M3Fn)?, group)?
        }
        ("mxfp8", 8) => {
            Grouped::along_rows(codes.reinterpret(DType::Float8E4M3Fn)?, parts.exponents(".scales")?, group)
        }
        _ => bail!(Malformed, "the mode {mode} has no codes of {bits} bits"),
    };
    Layer::new(format!("mlx {mode}"), bits, values)
}
