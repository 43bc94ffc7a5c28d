//! bitsandbytes: four bits that index a table, or LLM.int8.
//!
//! With four bits, `X.weight` is only bytes, whatever type it declares. JSON in a tensor gives its shape and the
//! length of a block. Blocks count along the flattened weight, and `X.weight.absmax` has the scale of each.

use std::sync::Arc;

use serde_json::Value;

use super::{Needs, Scheme};
use crate::derive::dequantize::form::{Arrangement, Form, Layer, Role};
use crate::derive::dequantize::known::{CALIBRATION, COMMON};
use crate::derive::dequantize::parts::{Parts, stem_before};
use crate::derive::dequantize::settings::positive;
use crate::error::{bail, error};
use crate::kernels::{Code, Order};
use crate::view::{Dims, Grouped, View, WHOLE, axis_len, element_count};
use crate::{DType, Result};

const NF4: &str = ".weight.quant_state.bitsandbytes__nf4";
const FP4: &str = ".weight.quant_state.bitsandbytes__fp4";
const SCALES: &str = ".weight.absmax";
const TABLE: &str = ".weight.quant_map";
const NESTED_SCALES: &str = ".weight.nested_absmax";
const NESTED_TABLE: &str = ".weight.nested_quant_map";

pub(super) const SCHEME: Scheme = Scheme {
    name: "bitsandbytes",
    methods: &["bitsandbytes", "bitsandbytes_4bit", "bitsandbytes_8bit"],
    signs: &[(NF4, ".weight"), (FP4, ".weight"), (".weight", SCALES), (".weight", ".SCB")],
    needs: Needs::Nothing,
    stem_of: |tensor, _| stem_before(tensor, &[NF4, FP4, SCALES, TABLE, ".SCB", ".weight_format"]),
    output: ".weight",
    puts_outputs_first: true,
    roles: &[(SCALES, Role::Scales), (".SCB", Role::Scales)],
    read_ahead: &[NF4, FP4, TABLE, NESTED_TABLE, ".weight_format"],
    reader: |scope| {
        scope.account_for(&scope.settings.json, &[COMMON, CALIBRATION, HARMLESS, OF_GPTQMODEL])?;
        Ok(Box::new(|parts| {
            if parts.has(".SCB") || parts.has(".weight_format") { int8(parts) } else { four_bits(parts) }
        }))
    },
};

/// Each layer says for itself how it is stored.
const HARMLESS: &[&str] = &[
    "_load_in_4bit",
    "_load_in_8bit",
    "bnb_4bit_compute_dtype",
    "bnb_4bit_quant_storage",
    "bnb_4bit_quant_type",
    "bnb_4bit_use_double_quant",
    "llm_int8_enable_fp32_cpu_offload",
    "llm_int8_has_fp16_weight",
    "llm_int8_skip_modules",
    "llm_int8_threshold",
    "load_in_4bit",
    "load_in_8bit",
];
const OF_GPTQMODEL: &[&str] = &[
    "bits",
    "block_size",
    "checkpoint_format",
    "compress_statistics",
    "dynamic",
    "format",
    "group_size",
    "pack_dtype",
];
const READ_IN_STATE: &[&str] = &["blocksize", "nested_blocksize", "nested_offset", "shape"];
const HARMLESS_IN_STATE: &[&str] = &["dtype", "nested_dtype", "quant_type"];

/// `X.SCB` has the largest magnitude of each row.
fn int8(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, largest) = (parts.typed(".weight", DType::Int8)?, parts.float(".SCB")?);
    if parts.has(".weight_format") && parts.read::<i64>(".weight_format")? != [0] {
        bail!(Unsupported, "its weight_format is a layout of the GPU, which is not supported");
    }
    let &[rows, _] = codes.shape() else { return Err(parts.misfit(".weight", &codes, "a matrix")) };
    let largest = parts.shaped(".SCB", largest, &[rows])?.reshape(&[rows, 1])?;
    let scales = Grouped::whole(largest, &constant(parts, 127.0)?)?.dividing().finish()?;
    Layer::new("bitsandbytes int8", 8, Grouped::along_rows(codes, scales, WHOLE))
}

fn four_bits(parts: &mut Parts<'_>) -> Result<Layer> {
    let words = parts.any(".weight")?;
    let (kind, suffix) = if parts.has(FP4) { ("fp4", FP4) } else { ("nf4", NF4) };
    let state = parts.json(suffix)?;
    parts.scope.account_for(&state, &[READ_IN_STATE, HARMLESS_IN_STATE])?;
    let (shape, block) = (stated_shape(&state, &words)?, positive(&state["blocksize"], "blocksize")?);
    let len = axis_len(element_count(&shape))?;

    let scales = scales(parts, &state, len.div_ceil(block))?;
    let table = Code::nibble(table(parts, TABLE)?);
    // Where rows hold whole blocks and words, a part of the columns is read without going row by row.
    let per_word = 2 * words.dtype().size();
    let columns =
        shape.last().copied().filter(|&len| len.is_multiple_of(block) && len.is_multiple_of(per_word));
    let (rows, columns) = columns.map_or((1, len), |columns| (len / columns, columns));
    let codes = words.reshape(&[rows, words.len() / rows])?.unpack(1, columns, 4, Order::PairsSwapped)?;
    let values =
        Grouped::along_rows(codes, scales.reshape(&[rows, scales.len() / rows])?, block).table(table);
    let mut group = Dims::from_elem(1, shape.len().saturating_sub(1));
    group.push(block);
    let form = Form::new(format!("bitsandbytes {kind}"), 4, &group);
    Ok(Layer { form, values: values.finish()?.reshape(&shape)? }.arranged(Arrangement::Other))
}

fn stated_shape(state: &Value, words: &View) -> Result<Dims> {
    let Some(lengths) = state["shape"].as_array() else { bail!(Malformed, "its quant_state has no shape") };
    let shape: Dims = lengths.iter().map(|len| positive(len, "shape")).collect::<Result<_>>()?;
    let len = shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len));
    if len.map(|len| len.div_ceil(2 * words.dtype().size())) != Some(words.len()) {
        bail!(
            Malformed,
            "its {} bytes do not fit the shape {:?} of its quant_state",
            words.byte_len(),
            &shape[..shape.len().min(8)]
        );
    }
    Ok(shape)
}

/// With double quantization they are codes themselves: of a byte each, with a table, blocks and one offset.
fn scales(parts: &mut Parts<'_>, state: &Value, blocks: usize) -> Result<View> {
    if state["nested_blocksize"].is_null() {
        let scales = parts.float(SCALES)?;
        return parts.shaped(SCALES, scales, &[blocks]);
    }
    let codes = parts.typed(SCALES, DType::UInt8)?;
    let block = positive(&state["nested_blocksize"], "nested_blocksize")?;
    let offset =
        state["nested_offset"].as_f64().ok_or_else(|| error!(Malformed, "its nested_offset is no number"))?;
    Grouped::along_rows(parts.shaped(SCALES, codes, &[blocks])?, parts.float(NESTED_SCALES)?, block)
        .table(Code::Byte(Arc::new(table(parts, NESTED_TABLE)?)))
        .bias(constant(parts, offset as f32)?)
        .finish()
}

fn table<const LEN: usize>(parts: &mut Parts<'_>, suffix: &str) -> Result<[f32; LEN]> {
    let table = parts.float(suffix)?;
    parts.read(suffix)?.try_into().map_err(|_| parts.misfit(suffix, &table, format_args!("[{LEN}]")))
}

fn constant(parts: &Parts<'_>, value: f32) -> Result<View> {
    View::of_values(&parts.scope.catalog.table.context, vec![value])
}
