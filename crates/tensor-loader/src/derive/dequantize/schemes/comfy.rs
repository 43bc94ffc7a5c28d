//! ComfyUI's single files, in two layouts.
//!
//! In the first, `X.weight` has an `X.scale_weight`, and a tensor `scaled_fp8` marks the names under its prefix.
//! In the second, JSON describes each layer: in the tensor `X.comfy_quant`, or in the file's header.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{Needs, Scheme, fp8, unpack_rows};
use crate::catalog::{Catalog, parse_json};
use crate::derive::dequantize::codes::is_float8;
use crate::derive::dequantize::form::{Arrangement, Layer, Role};
use crate::derive::dequantize::json::quoted;
use crate::derive::dequantize::json::{is_set, members};
use crate::derive::dequantize::parts::{Parts, Scope, stem_before};
use crate::derive::dequantize::settings::positive;
use crate::error::bail;
use crate::kernels::{Code, Order};
use crate::view::{Grouped, View};
use crate::{DType, Result, Tensor};

/// How the name of the metadata ends that describes all layers.
const HEADER_KEY: &str = "__metadata__._quantization_metadata";
const DESCRIPTION: &str = ".comfy_quant";
const MARKER: &str = "scaled_fp8";
const SCALES: &str = ".weight_scale";
const MOST_KEYS_BEFORE: usize = 8;

pub(super) const SCALED: Scheme = Scheme {
    name: "comfy",
    methods: &[],
    signs: &[],
    needs: Needs::Nothing,
    stem_of: |tensor, _| stem_before(tensor, &[".scale_weight"]),
    output: ".weight",
    puts_outputs_first: false,
    roles: &[(".scale_weight", Role::Scales), (SCALES, Role::Scales), (".weight_scale_2", Role::GlobalScale)],
    read_ahead: &[],
    reader: |_| Ok(Box::new(read_scaled)),
};

pub(super) const MARKED: Scheme = Scheme {
    stem_of: |tensor, scope| {
        let in_header =
            || stem_before(tensor, &[".weight", SCALES]).filter(|stem| in_header(scope, stem).is_some());
        stem_before(tensor, &[DESCRIPTION]).or_else(in_header)
    },
    read_ahead: &[DESCRIPTION],
    reader: |_| Ok(Box::new(read_marked)),
    ..SCALED
};

const READ: &[&str] = &["format", "convrot", "convrot_groupsize", "group_size", "orig_shape"];
const HARMLESS: &[&str] = &["full_precision_matrix_mult", "orig_dtype", "per_row"];

pub(in super::super) fn is_header_key(name: &str) -> bool {
    name.contains(HEADER_KEY)
}

/// What the headers say of each layer, by its whole name.
pub(in super::super) fn described(catalog: &Catalog) -> Result<HashMap<String, Value>> {
    let mut layers = HashMap::default();
    for (name, value) in &catalog.notes.metadata.0 {
        let Some((prefix, _)) = name.split_once(HEADER_KEY) else { continue };
        let header = parse_json(value.as_str().unwrap_or_default().as_bytes());
        let header = header.map_err(|error| error.at(name))?;
        let is_known = |key: &String, value: &Value| {
            key == "layers"
                || (key == "format_version" && *value == "1.0")
                || catalog.table.context.options.vouched.contains(key)
        };
        if let Some((key, value)) =
            members(&header).find(|(key, value)| is_set(value) && !is_known(key, value))
        {
            bail!(Unsupported, "{name}: the setting {key:?} ({}) is not understood", quoted(value));
        }
        for (layer, description) in members(&header["layers"]) {
            layers.insert([prefix, layer].concat(), description.clone());
        }
    }
    Ok(layers)
}

fn in_header<'s>(scope: &Scope<'s>, stem: &str) -> Option<&'s Value> {
    // The header may lack what a pipeline puts before a model's names. Weights without a scale are another's.
    let has_scale = || scope.part(stem, SCALES).is_some();
    let ends = stem.match_indices('.').take(MOST_KEYS_BEFORE).map(|(at, _)| &stem[at + 1..]);
    let mut unclaimed =
        ends.filter(|end| scope.described.contains_key(*end) && scope.part(end, ".weight").is_none());
    scope.described.get(stem).or_else(|| scope.described.get(unclaimed.next().filter(|_| has_scale())?))
}

fn marked_prefix(tensor: &Tensor) -> Option<&str> {
    let is_key = |prefix: &&str| prefix.is_empty() || prefix.ends_with('.');
    stem_before(tensor, &[MARKER]).filter(is_key).filter(|_| tensor.len() <= 2)
}

pub(in super::super) fn is_marker(tensor: &Tensor) -> bool {
    marked_prefix(tensor).is_some()
}

/// Refuses 8-bit weights among the tensors that no layer took, where a marker says that such weights are scaled.
pub(in super::super) fn require_scales(scope: &Scope<'_>, rest: &[Tensor]) -> Result<()> {
    let prefixes: HashSet<_> = rest.iter().filter_map(marked_prefix).collect();
    if prefixes.is_empty() || scope.is_vouched(MARKER) {
        return Ok(());
    }
    let lengths: HashSet<_> = prefixes.iter().map(|prefix| prefix.len()).collect();
    for name in
        rest.iter().filter(|codes| is_float8(codes.dtype()) && codes.shape().len() == 2).map(Tensor::name)
    {
        let mut starts = [0].into_iter().chain(name.match_indices('.').map(|(at, _)| at + 1));
        if name.ends_with(".weight")
            && starts.any(|len| lengths.contains(&len) && prefixes.contains(&name[..len]))
        {
            bail!(
                Malformed,
                "{name:?} has no scale_weight; if its numbers are the weights, vouch for {MARKER:?}"
            );
        }
    }
    Ok(())
}

/// Layers that were spared may have a scale too, which is then 1.
fn read_scaled(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, scales) = (parts.float(".weight")?, parts.float(".scale_weight")?);
    let bits = 8 * codes.dtype().size();
    Layer::new(format!("comfy fp{bits}"), bits, fp8::without_blocks(parts, codes, ".scale_weight", scales)?)
}

fn read_marked(parts: &mut Parts<'_>) -> Result<Layer> {
    parts.any(".weight")?;
    let description = description(parts)?;
    parts.scope.account_for(&description, &[READ, HARMLESS])?;
    let format = description["format"].as_str().unwrap_or_default();
    let mut layer = match format {
        "float8_e4m3fn" | "float8_e5m2" | "float8_e4m3fn_rowwise" => {
            let dtype = if format == "float8_e5m2" { DType::Float8E5M2 } else { DType::Float8E4M3Fn };
            let (codes, scales) = (floats_or_bytes(parts, ".weight", dtype)?, parts.float(SCALES)?);
            Layer::new("comfy fp8", 8, fp8::without_blocks(parts, codes, SCALES, scales)?)?
        }
        "int8_tensorwise" => {
            let (codes, scales) = (parts.typed(".weight", DType::Int8)?, parts.float(SCALES)?);
            Layer::new("comfy int8", 8, fp8::without_blocks(parts, codes, SCALES, scales)?)?
        }
        "nvfp4" => {
            let codes = unpack_rows(&parts.typed(".weight", DType::UInt8)?, 4, Order::PairsSwapped)?;
            let scales = floats_or_bytes(parts, SCALES, DType::Float8E4M3Fn)?;
            let scales = untiled(&description, &scales, &codes, 16)?;
            let scales = Grouped::whole(scales, &parts.scalar(".weight_scale_2")?)?.finish()?;
            let values = Grouped::along_rows(codes, scales, 16).table(Code::e2m1());
            Layer::new("comfy nvfp4", 4, values)?.arranged(Arrangement::Other)
        }
        "mxfp8" => {
            let (codes, scales) =
                (floats_or_bytes(parts, ".weight", DType::Float8E4M3Fn)?, parts.exponents(SCALES)?);
            let scales = untiled(&description, &scales, &codes, 32)?;
            Layer::new("comfy mxfp8", 8, Grouped::along_rows(codes, scales, 32))?.arranged(Arrangement::Other)
        }
        _ => bail!(
            Unsupported,
            "the format {} is not supported, only float8_e4m3fn, float8_e5m2, int8_tensorwise, nvfp4 and mxfp8",
            quoted(&description["format"])
        ),
    };
    match &description["convrot"] {
        Value::Null | Value::Bool(false) => {}
        Value::Bool(true) if format == "int8_tensorwise" => {
            let len = description
                .get("convrot_groupsize")
                .map_or(Ok(256), |len| positive(len, "convrot_groupsize"))?;
            layer.form.scheme += " rotated";
            layer = Layer { values: layer.values.rotated(len)?, ..layer }.arranged(Arrangement::Other);
        }
        other => bail!(Unsupported, "a convrot of {} is not supported for {format}", quoted(other)),
    }
    trimmed(layer, &description["orig_shape"])
}

/// What the layer's own tensor and the header say together.
fn description(parts: &mut Parts<'_>) -> Result<Value> {
    let own = if parts.has(DESCRIPTION) { parts.json(DESCRIPTION)? } else { Value::Null };
    let mut both = serde_json::Map::new();
    for (key, value) in members(&own).chain(in_header(parts.scope, parts.stem).into_iter().flat_map(members))
    {
        if both.insert(key.clone(), value.clone()).is_some_and(|other| other != *value) {
            bail!(
                Malformed,
                "its comfy_quant and the file's header disagree on {}",
                quoted(&key.as_str().into())
            );
        }
    }
    Ok(both.into())
}

/// ComfyUI saves some 8-bit floats as their bytes.
fn floats_or_bytes(parts: &mut Parts<'_>, suffix: &str, dtype: DType) -> Result<View> {
    parts.such_that(suffix, dtype.name(), |found| found == dtype || found == DType::UInt8)?.reinterpret(dtype)
}

/// The scales of `codes`, by rows.
fn untiled(description: &Value, tiles: &View, codes: &View, group: usize) -> Result<View> {
    let &[rows, inputs] = codes.shape() else { bail!(Malformed, "its codes are no matrix") };
    if description.get("group_size").is_some_and(|stated| *stated != group) {
        bail!(
            Unsupported,
            "the group_size {} is not supported, only {group}",
            quoted(&description["group_size"])
        );
    }
    tiles.untiled(rows, inputs.div_ceil(group))
}

/// Codes are padded to whole groups, along both axes.
fn trimmed(mut layer: Layer, stated: &Value) -> Result<Layer> {
    const MOST_PADDING: usize = 31;
    if stated.is_null() {
        return Ok(layer);
    }
    let (padded, lengths) = (layer.values.shape().to_vec(), stated.as_array().into_iter().flatten());
    let shape = lengths.map(|len| positive(len, "orig_shape")).collect::<Result<Vec<_>>>()?;
    let most = if layer.form.arrangement == Arrangement::Other { MOST_PADDING } else { 0 };
    let fits = |(&len, &padded): (&usize, &usize)| len <= padded && padded - len <= most;
    if shape.len() != padded.len() || !shape.iter().zip(&padded).all(fits) {
        bail!(Malformed, "codes of shape {padded:?} do not fit the orig_shape {}", quoted(stated));
    }
    for (axis, len) in shape.into_iter().enumerate().filter(|&(axis, len)| len < padded[axis]) {
        layer.values = layer.values.narrow(axis, 0..len)?;
    }
    Ok(layer)
}
