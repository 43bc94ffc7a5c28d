//! compressed-tensors, the format of llm-compressor: `(code - zero) * scale`, in several containers.
//!
//! The settings are groups, each with a format, a strategy and targets. A target can be a regular expression or
//! a class, which the tensors do not record. So a layer gets the group that its types and shapes fit.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde_json::Value;

use super::{MICROSCALED, Needs, Read, Scheme, unpack_rows};
use crate::derive::dequantize::codes::is_float8;
use crate::derive::dequantize::form::{Layer, Role};
use crate::derive::dequantize::json::quoted;
use crate::derive::dequantize::json::{is_set, members};
use crate::derive::dequantize::known::COMMON;
use crate::derive::dequantize::parts::{Grouping, Parts, Scope, stem_before};
use crate::derive::dequantize::settings::{block, group_size, positive, require_known};
use crate::error::{bail, error};
use crate::kernels::{Code, Order};
use crate::view::{Dims, Grouped, View, WHOLE};
use crate::{DType, ErrorKind, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    name: "compressed-tensors",
    methods: &["compressed-tensors", "compressed_tensors"],
    signs: &[(".weight_packed", ".weight_scale")],
    needs: Needs::Settings,
    stem_of,
    output: ".weight",
    puts_outputs_first: false,
    roles: &[
        (".weight_scale", Role::Scales),
        (".weight_global_scale", Role::GlobalScale),
        (".weight_zero_point", Role::ZeroPoints),
        (INDEX, Role::GroupIndex),
        (".weight_shape", Role::Shape),
    ],
    read_ahead: &[".weight_shape", INDEX],
    reader,
};

const INDEX: &str = ".weight_g_idx";

const READ: &[&str] = &["config_groups", "format", "sparsity_config", "transform_config"];
const HARMLESS: &[&str] = &[
    "global_compression_ratio",
    "quantization_status",
    "run_compressed",
    "use_optimized_inference",
    "version",
];
const READ_IN_GROUP: &[&str] = &["format", "targets", "weights"];
const HARMLESS_IN_GROUP: &[&str] = &["input_activations", "output_activations"];
const READ_IN_WEIGHTS: &[&str] =
    &["actorder", "block_structure", "group_size", "num_bits", "strategy", "symmetric", "type"];
const HARMLESS_IN_WEIGHTS: &[&str] = &["dynamic", "observer", "observer_kwargs", "scale_dtype", "zp_dtype"];

const FORMATS: &[&str] = &[
    "pack-quantized",
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
];
/// Of those that differ in more than their targets. A layer that none names is tried with each.
const MOST_GROUPS: usize = 256;

fn reader<'s>(scope: &Scope<'s>) -> Result<Read<'s>> {
    let settings = &scope.settings.json;
    if is_set(&settings["transform_config"]) {
        bail!(Unsupported, "weights that a transform_config has rotated are not supported");
    }
    // The format `dense` only notes that many weights are zero.
    if is_set(&settings["sparsity_config"]) && settings["sparsity_config"]["format"] != "dense" {
        bail!(Unsupported, "weights that a sparsity_config has compressed are not supported");
    }
    scope.account_for(settings, &[COMMON, READ, HARMLESS])?;
    let (mut distinct, mut named) = (IndexMap::<_, _, RandomState>::default(), HashMap::default());
    for (name, group) in members(&settings["config_groups"]) {
        if !group.is_object() {
            scope.account_for_one(name, group, &[])?;
        }
        let (weights, format) = (&group["weights"], with_format(group, settings));
        scope.account_for(group, &[READ_IN_GROUP, HARMLESS_IN_GROUP])?;
        if !weights.is_object() {
            continue;
        }
        require_known(format, "format", FORMATS)?;
        require_known(settings, "format", &[FORMATS, &["mixed-precision", "dense"]].concat())?;
        require_known(weights, "type", &["int", "float"])?;
        scope.account_for(weights, &[READ_IN_WEIGHTS, HARMLESS_IN_WEIGHTS])?;
        distinct.entry(format!("{} {weights}", format["format"])).or_insert(group);
        for target in group["targets"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            named.entry(target).or_insert(group);
        }
    }
    if distinct.len() > MOST_GROUPS {
        bail!(Unsupported, "more than {MOST_GROUPS} different config_groups are not supported");
    }
    let groups: Vec<_> = distinct.into_values().collect();
    Ok(Box::new(move |parts| match named.get(parts.full_stem()) {
        Some(group) => read(parts, &[group]),
        None => read(parts, &groups),
    }))
}

/// Older files have one format for all groups.
fn with_format<'s>(group: &'s Value, settings: &'s Value) -> &'s Value {
    if group["format"].is_null() { settings } else { group }
}

fn stem_of<'t>(tensor: &'t Tensor, _: &Scope<'_>) -> Option<&'t str> {
    let parts =
        [".weight_packed", ".weight_scale", ".weight_shape", ".weight_zero_point", ".weight_global_scale"];
    let is_codes = || tensor.dtype() == DType::Int8 || is_float8(tensor.dtype());
    stem_before(tensor, &parts).or_else(|| stem_before(tensor, &[".weight"]).filter(|_| is_codes()))
}

fn read(parts: &mut Parts<'_>, candidates: &[&Value]) -> Result<Layer> {
    // Groups that take a whole axis are the same, however long they are said to be.
    let meaning = |Layer { form, values }: &Layer| {
        let size = form.group.iter().zip(values.shape()).map(|(&size, &len)| size.min(len));
        (form.scheme.clone(), size.collect::<Dims>())
    };
    let (mut fitting, mut closest) = (None::<(Layer, Vec<Tensor>)>, None);
    for group in candidates {
        parts.taken.clear();
        match (read_as(parts, group), &fitting) {
            (Ok(layer), None) => fitting = Some((layer, parts.taken.clone())),
            (Ok(layer), Some((first, _))) if meaning(&layer) == meaning(first) => {}
            (Ok(_), Some(_)) => {
                bail!(Unsupported, "its shapes do not tell which of the config_groups it is in")
            }
            (Err(error), _) if error.kind() != ErrorKind::Malformed => return Err(error),
            // The group that got furthest has the most telling complaint.
            (Err(error), _) if closest.as_ref().is_none_or(|(found, _)| *found < parts.taken.len()) => {
                closest = Some((parts.taken.len(), error));
            }
            (Err(_), _) => {}
        }
    }
    let Some((layer, taken)) = fitting else {
        return Err(
            closest.map_or_else(|| error!(Malformed, "no config_groups describe it"), |(_, error)| error)
        );
    };
    parts.taken = taken;
    Ok(layer)
}

/// The layer as `group` describes it.
fn read_as(parts: &mut Parts<'_>, group: &Value) -> Result<Layer> {
    let format = with_format(group, parts.settings())["format"].as_str().unwrap_or_default().to_lowercase();
    let (weights, bits) = (&group["weights"], positive(&group["weights"]["num_bits"], "num_bits")?);
    let (label, codes) = match &*format {
        "pack-quantized" => (format!("int{bits}"), packed_codes(parts, bits)?),
        "nvfp4-pack-quantized" | "mxfp4-pack-quantized" => (
            format[..5].to_owned(),
            unpack_rows(&parts.typed(".weight_packed", DType::UInt8)?, 4, Order::Rising)?,
        ),
        "mxfp8-quantized" => ("mxfp8".to_owned(), parts.float8(".weight")?),
        _ if weights["type"] == "float" => ("fp8".to_owned(), parts.float8(".weight")?),
        _ => (format!("int{bits}"), parts.typed(".weight", DType::Int8)?),
    };
    let is_float = !label.starts_with("int");
    let width = if format == "pack-quantized" {
        bits
    } else if label.ends_with("fp4") {
        4
    } else {
        8
    };
    if bits > width
        || (is_float && bits < width)
        || weights["type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("float") != is_float)
    {
        bail!(
            Malformed,
            "the format {format} has no codes of {bits} bits and the type {}",
            quoted(&weights["type"])
        );
    }
    if label.starts_with("mx") && weights["group_size"] != MICROSCALED {
        bail!(Malformed, "the format {format} has no group_size of {}", quoted(&weights["group_size"]));
    }
    let mut scales = if label.starts_with("mx") {
        parts.exponents(".weight_scale")?
    } else {
        parts.float(".weight_scale")?
    };
    let mut size = group_of(weights, codes.shape())?;
    let (mut grid, last) = (Grouped::grid(codes.shape(), &size), size.len() - 1);
    // A share of the inputs has the scales of all, if an index scatters them.
    if let Some(&groups) = scales.shape().get(last).filter(|_| parts.has(INDEX)) {
        grid[last] = grid[last].max(groups);
    }
    if weights["strategy"] == "tensor" && scales.len() == 1 {
        scales = scales.reshape(&grid)?;
    }
    scales = parts.shaped(".weight_scale", scales, &grid)?;
    if label == "nvfp4" {
        scales = Grouped::whole(scales, &parts.scalar(".weight_global_scale")?)?.dividing().finish()?;
    }
    let zeros = zero_points(parts, weights, &grid, (format == "pack-quantized").then_some(bits))?;

    let index = match parts.group_index(INDEX, codes.shape()[last], grid[last])? {
        Some(Grouping { len, index: None }) => {
            size[last] = len;
            None
        }
        Some(Grouping { index, .. }) => index,
        None if weights["actorder"] == "group" && !parts.has(INDEX) => {
            bail!(Malformed, "actorder is group, but it has no weight_g_idx")
        }
        None => None,
    };
    let is_scattered = index.is_some();
    let values = Grouped::new(codes, scales, &size).zero(zeros).index(index);
    let values = if label.ends_with("fp4") { values.table(Code::e2m1()) } else { values };
    let mut layer = Layer::new(format!("compressed-tensors {label}"), width, values)?;
    layer.form.is_scattered = is_scattered;
    Ok(layer)
}

/// `X.weight_packed` has the codes along its rows, which are padded, and `X.weight_shape` the true shape.
fn packed_codes(parts: &mut Parts<'_>, bits: usize) -> Result<View> {
    let words = parts.typed(".weight_packed", DType::Int32)?;
    let stated = parts.such_that(".weight_shape", "an integer", DType::is_integer)?;
    parts.shaped(".weight_shape", stated, &[words.shape().len()])?;
    let stated = parts.read::<i64>(".weight_shape")?;
    let mut shape: Dims = stated.iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
    let Some(inputs) = shape.pop() else { bail!(Malformed, "its weight_shape is empty") };
    let axis = shape.len();
    shape.push(inputs.saturating_mul(bits).div_ceil(32));
    if *words.shape() != *shape || bits > 8 {
        bail!(
            Malformed,
            "weight_packed of {:?} is no stream of {bits} bits for the weight_shape {stated:?}",
            words.shape()
        );
    }
    // Earlier releases left the rest of each word empty.
    if 32 % bits != 0 && inputs > 32 / bits && inputs.div_ceil(32 / bits) == shape[axis] {
        bail!(Unsupported, "its shape does not tell whether codes of {bits} bits cross words");
    }
    words.unpack(axis, inputs, bits, Order::Rising)
}

fn group_of(weights: &Value, shape: &[usize]) -> Result<Dims> {
    let Some(outer) = shape.len().checked_sub(2) else { bail!(Malformed, "its codes are no matrix") };
    let has_groups = matches!(weights["strategy"].as_str(), Some("group" | "tensor_group"));
    if !has_groups
        && is_set(&weights["group_size"])
        && weights["group_size"].as_i64().is_none_or(|size| size > 0)
    {
        bail!(Malformed, "the strategy {} has no group_size", quoted(&weights["strategy"]));
    }
    let mut size = Dims::from_elem(1, outer);
    size.extend(match weights["strategy"].as_str() {
        Some("tensor") => return Ok(Dims::from_elem(WHOLE, shape.len())),
        Some("channel") => [1, WHOLE],
        Some("group" | "tensor_group") => [1, group_size(&weights["group_size"])?],
        Some("block") => block(&weights["block_structure"], "block_structure")?,
        _ => bail!(Unsupported, "the strategy {} is not supported", quoted(&weights["strategy"])),
    });
    Ok(size)
}

/// Packed integers, and their zero points, are stored plus half of their range.
fn zero_points(
    parts: &mut Parts<'_>,
    weights: &Value,
    grid: &[usize],
    packed_bits: Option<usize>,
) -> Result<Option<View>> {
    const ZERO: &str = ".weight_zero_point";
    let middle = packed_bits.map(|bits| 1u8 << (bits - 1));
    // Early releases store them for symmetric layers too.
    if weights["symmetric"] != false && !parts.has(ZERO) {
        let context = &parts.scope.catalog.table.context;
        return middle.map(|middle| View::of_values(context, vec![middle])).transpose();
    }
    let zeros = parts.any(ZERO)?;
    if let (Some(bits), DType::Int32) = (packed_bits, zeros.dtype()) {
        let (mut shape, axis) = (Dims::from(grid), grid.len() - 2);
        shape[axis] = (grid[axis] * bits).div_ceil(32);
        return parts.shaped(ZERO, zeros, &shape)?.unpack(axis, grid[axis], bits, Order::Rising).map(Some);
    }
    let is_single = zeros.len() == 1 && grid.iter().all(|&len| len == 1);
    let zeros = if is_single { zeros } else { parts.shaped(ZERO, zeros, grid)? };
    let Some(middle) = middle else { return Ok(Some(zeros)) };
    parts.typed(ZERO, DType::Int8)?;
    let shift = move |zeros: &mut [u8]| zeros.iter_mut().for_each(|zero| *zero = zero.wrapping_add(middle));
    zeros.reinterpret(DType::UInt8)?.changed(shift).map(Some)
}
