//! NVIDIA's ModelOpt: 8-bit floats as in [`fp8`], or NVFP4.
//!
//! NVFP4 has two 4-bit floats in each byte of `X.weight`. Its `X.weight_scale` has an 8-bit float for every 16,
//! which `X.weight_scale_2` multiplies.

use serde_json::Value;

use super::{Layer, Scheme, float4, fp8};
use crate::derive::dequantize::parts::{Parts, stem_before};
use crate::derive::dequantize::settings::{positive, require_known};
use crate::view::Grouped;
use crate::{DType, Result};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["modelopt"],
    signs: &[],
    needs_settings: true,
    check: |settings| {
        require_known(section(settings), "quant_algo", &["FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4"])
    },
    stem_of: |tensor| stem_before(tensor, &["_scale_2"]).or_else(|| fp8::stem_of(tensor)),
    output: "",
    read_ahead: &[],
    read,
};

/// Some folders have all of `hf_quant_config.json` in their `config.json`.
fn section(settings: &Value) -> &Value {
    settings.get("quantization").filter(|inner| inner.is_object()).unwrap_or(settings)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let settings = section(parts.settings);
    if !settings["quant_algo"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("NVFP4")) {
        let (codes, scales) = (parts.float8("")?, parts.float("_scale")?);
        return Ok(("modelopt fp8".into(), fp8::without_blocks(parts, codes, "_scale", scales)?));
    }
    let words = parts.typed("", DType::UInt8)?;
    let scales = Grouped::whole(parts.float8("_scale")?, &parts.scalar("_scale_2")?)?.finish()?;
    let group = settings.get("group_size").map_or(Ok(16), |size| positive(size, "group_size"))?;
    Ok(("modelopt nvfp4".into(), float4(&words, scales, group)?))
}
