//! torchao's tensors of a byte for each weight: `(X._weight_qdata - X._weight_zero_point) * X._weight_scale`.
//!
//! The metadata of the safetensors file has JSON under `X.weight`, with the class and the size of a block.
//! Any other parameter, such as a stack of experts, has its name in place of `weight`.

use super::{Needs, Scheme};
use crate::catalog::parse_json;
use crate::derive::dequantize::form::{Layer, Role};
use crate::derive::dequantize::json::quoted;
use crate::derive::dequantize::known::COMMON;
use crate::derive::dequantize::parts::Parts;
use crate::derive::dequantize::settings::positive;
use crate::error::bail;
use crate::hub::keys::HEADER_PREFIX;
use crate::view::{Dims, Grouped, View, WHOLE, element_count};
use crate::{DType, Result, Value};

pub(in super::super) const NAME: &str = "torchao";
const CODES: &str = "_qdata";
const SCALES: &str = "_scale";
const ZEROS: &str = "_zero_point";

pub(super) const SCHEME: Scheme = Scheme {
    name: NAME,
    methods: &[NAME],
    signs: &[(CODES, SCALES)],
    needs: Needs::Nothing,
    stem_of: |tensor, _| {
        let name = tensor.name();
        let of_weight = name.rfind("._weight_").map(|at| &name[..at + "._weight".len()]);
        of_weight.or(name.strip_suffix(CODES).filter(|stem| stem.contains("._")))
    },
    output: "",
    puts_outputs_first: false,
    roles: &[(SCALES, Role::Scales), (ZEROS, Role::ZeroPoints)],
    read_ahead: &[],
    reader: |scope| {
        scope.account_for(&scope.settings.json, &[COMMON, HARMLESS])?;
        Ok(Box::new(read))
    },
};

/// What was asked for. The header says what came of it.
const HARMLESS: &[&str] =
    &["include_input_output_embeddings", "quant_type", "quant_type_kwargs", "untie_embedding_weights"];
/// The attributes of a tensor that choose kernels, concern activations, or limited the codes.
const HARMLESS_IN_HEADER: &[&str] = &[
    "act_quant_kwargs",
    "activation_quantization",
    "dtype",
    "hp_value_lb",
    "hp_value_ub",
    "kernel_preference",
    "mm_config",
    "reduce_range",
    "target_dtype",
];

/// Whether this metadata tells torchao how to put its tensors together.
pub(in super::super) fn is_description(name: &str, value: &Value) -> bool {
    let (Some((_, key)), Some(text)) = (name.split_once(HEADER_PREFIX), value.as_str()) else { return false };
    let is_list = key.split('#').next() == Some("tensor_names") && text.starts_with('[');
    is_list
        || (text.contains("\"_type\"")
            && parse_json(text.as_bytes()).is_ok_and(|json| json["_type"].is_string()))
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (module, parameter) = parts.stem.rsplit_once("._").unwrap_or_default();
    parts.output = format!("{module}.{parameter}");
    let prefix = parts.scope.component_prefix;
    let key =
        format!("{prefix}{HEADER_PREFIX}{}", parts.output.strip_prefix(prefix).unwrap_or(&parts.output));
    let Some(text) = parts.scope.catalog.notes.metadata.get(&key).and_then(|value| value.as_str()) else {
        bail!(Malformed, "the file's metadata does not describe it");
    };
    let description = parse_json(text.as_bytes()).map_err(|error| error.at("its metadata"))?;
    let (label, codes) = match description["_type"].as_str() {
        Some("Float8Tensor") => ("torchao fp8", parts.float8(CODES)?),
        Some("Int8Tensor" | "IntxUnpackedToInt8Tensor") => ("torchao int8", parts.typed(CODES, DType::Int8)?),
        _ => bail!(
            Unsupported,
            "the class {} is not supported, only Float8Tensor, Int8Tensor and IntxUnpackedToInt8Tensor",
            quoted(&description["_type"])
        ),
    };
    parts.scope.account_for(&description["_data"], &[&["block_size"], HARMLESS_IN_HEADER])?;
    let lengths = description["_data"]["block_size"].as_array().into_iter().flatten();
    let mut block: Dims = lengths
        .take(codes.shape().len() + 1)
        .map(|len| positive(len, "block_size"))
        .collect::<Result<_>>()?;
    block
        .iter_mut()
        .zip(codes.shape())
        .filter(|(size, len)| *size == *len)
        .for_each(|(size, _)| *size = WHOLE);
    let grid = Grouped::grid(codes.shape(), &block);
    // The last axes may be missing where they have one group.
    let fitted = |part: View| {
        let is_short = grid.starts_with(part.shape()) && part.len_u64() == element_count(&grid);
        if is_short { part.reshape(&grid) } else { Ok(part) }
    };
    let scales = fitted(parts.float(SCALES)?)?;
    let names = description["_tensor_data_names"].as_array();
    let has_zeros = parts.has(ZEROS) || names.is_some_and(|names| names.contains(&"zero_point".into()));
    let zeros = match has_zeros {
        true => Some(fitted(parts.such_that(ZEROS, "an integer", DType::is_integer)?)?),
        false => None,
    };
    let zeros = zeros.map(|zeros| parts.shaped(ZEROS, zeros, &grid)).transpose()?;
    Layer::new(label, 8, Grouped::new(codes, scales, &block).zero(zeros))
}
