//! NVIDIA's ModelOpt: 8-bit floats as in [`fp8`], or NVFP4.
//!
//! NVFP4 has two 4-bit floats in each byte of `X.weight`. Its `X.weight_scale` has an 8-bit float for every 16,
//! which `X.weight_scale_2` multiplies.

use serde_json::Value;

use super::{MICROSCALED, Needs, Read, Scheme, float4, fp8};
use crate::derive::dequantize::form::{Layer, Role};
use crate::derive::dequantize::json::members;
use crate::derive::dequantize::known::COMMON;
use crate::derive::dequantize::parts::{Parts, Scope, stem_before};
use crate::derive::dequantize::settings::{positive, require_known};
use crate::error::{bail, error};
use crate::kernels::{Code, Order};
use crate::view::Grouped;
use crate::{DType, Result};

pub(super) const SCHEME: Scheme = Scheme {
    name: "modelopt",
    methods: &["modelopt", "modelopt_fp4"],
    signs: &[],
    needs: Needs::Settings,
    stem_of: |tensor, scope| {
        let of_stack = stem_before(tensor, &STACK_SCALES).filter(|stem| scope.part(stem, "").is_some());
        of_stack.or_else(|| stem_before(tensor, &["_scale_2"])).or_else(|| fp8::stem_of(tensor))
    },
    output: "",
    puts_outputs_first: true,
    roles: &[
        ("_scale", Role::Scales),
        ("_scale_2", Role::GlobalScale),
        (STACK_SCALES[0], Role::Scales),
        (STACK_SCALES[1], Role::GlobalScale),
    ],
    read_ahead: &[],
    reader,
};

/// Of the experts of gpt-oss and Llama 4, which are `[E, I, O]`.
const STACK_SCALES: [&str; 2] = ["_weight_scale", "_weight_scale_2"];

const ALGORITHMS: &[&str] =
    &["FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO", "MXFP8", "NVFP4", "W4A16_NVFP4"];
const OF_LAYER: &[&str] = &["quant_algo", "group_size"];
const READ: &[&str] = &["quantization", "quantized_layers"];
/// `config_groups` says the same again, for readers of compressed-tensors.
const HARMLESS: &[&str] = &[
    "config_groups",
    "kv_cache_deployment_supported",
    "kv_cache_quant_algo",
    "kv_cache_quantized_layers",
    "kv_cache_schema_version",
    "producer",
    "quant_library",
];

fn reader<'s>(scope: &Scope<'s>) -> Result<Read<'s>> {
    let outer = &scope.settings.json;
    // Some folders have all of `hf_quant_config.json` in their `config.json`.
    let settings = outer.get("quantization").filter(|inner| inner.is_object()).unwrap_or(outer);
    let is_mixed = settings["quant_algo"] == "MIXED_PRECISION";
    if !is_mixed {
        require_known(settings, "quant_algo", ALGORITHMS)?;
    }
    for section in [outer, settings] {
        scope.account_for(section, &[COMMON, OF_LAYER, READ, HARMLESS])?;
    }
    for (_, own) in members(&settings["quantized_layers"]) {
        require_known(own, "quant_algo", ALGORITHMS)?;
        scope.account_for(own, &[OF_LAYER])?;
    }
    Ok(Box::new(move |parts| {
        if !is_mixed {
            return read(parts, settings);
        }
        // An entry may name the module that holds several layers, such as experts.
        let name = parts.full_stem();
        let mut modules = name.rmatch_indices('.').take(4).map(|(at, _)| &name[..at]);
        let own = modules.find_map(|module| settings["quantized_layers"].get(module));
        read(parts, own.ok_or_else(|| error!(Malformed, "quantized_layers does not describe it"))?)
    }))
}

fn read(parts: &mut Parts<'_>, settings: &Value) -> Result<Layer> {
    let group = |usual| match &settings["group_size"] {
        Value::Null => Ok(usual),
        stated => positive(stated, "group_size"),
    };
    let (is_stack, [scale, second]) = (parts.has(STACK_SCALES[0]), STACK_SCALES);
    match &*settings["quant_algo"].as_str().unwrap_or("FP8").to_uppercase() {
        "NVFP4" | "W4A16_NVFP4" if is_stack => {
            let (words, size) = (parts.typed("", DType::UInt8)?, group(16)?);
            let &[_, pairs, _] = words.shape() else {
                return Err(parts.misfit("", &words, "a stack of matrices"));
            };
            let scales = Grouped::whole(parts.float8(scale)?, &parts.scalar(second)?)?.finish()?;
            let codes = words.unpack(1, pairs.saturating_mul(2), 4, Order::Rising)?;
            Layer::new("modelopt nvfp4", 4, Grouped::new(codes, scales, &[1, size, 1]).table(Code::e2m1()))
        }
        "FP8" if is_stack => {
            Layer::new("modelopt fp8", 8, Grouped::whole(parts.float8("")?, &parts.scalar(scale)?)?)
        }
        other if is_stack => bail!(Unsupported, "a stack of experts in {other} is not supported"),
        "NVFP4" | "W4A16_NVFP4" => {
            let words = parts.typed("", DType::UInt8)?;
            let scales = Grouped::whole(parts.float8("_scale")?, &parts.scalar("_scale_2")?)?.finish()?;
            Layer::new("modelopt nvfp4", 4, float4(&words, scales, group(16)?)?)
        }
        "MXFP8" if group(MICROSCALED)? != MICROSCALED => {
            bail!(Malformed, "MXFP8 has no other group_size than 32")
        }
        "MXFP8" => {
            let (codes, scales) = (parts.float8("")?, parts.exponents("_scale")?);
            Layer::new("modelopt mxfp8", 8, Grouped::along_rows(codes, scales, MICROSCALED))
        }
        "FP8_PB_WO" => {
            let (codes, mut scales) = (parts.float8("")?, parts.float("_scale")?);
            if let &[down, 1, across, 1] = scales.shape() {
                scales = scales.reshape(&[down, across])?;
            } else if scales.len() == 1 {
                scales = scales.reshape(&[1, 1])?;
            }
            Layer::new("modelopt fp8", 8, fp8::in_blocks(codes, scales, [group(128)?; 2]))
        }
        _ if parts.has("_scale_2") => bail!(Malformed, "it has a second scale, which the quant_algo has not"),
        _ => {
            let (codes, scales) = (parts.float8("")?, parts.float("_scale")?);
            Layer::new("modelopt fp8", 8, fp8::without_blocks(parts, codes, "_scale", scales)?)
        }
    }
}
