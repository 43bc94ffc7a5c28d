//! AWQ: GPTQ's names and formula with four bits, in the arrangements of [`Awq`].

use serde_json::Value;

use super::{Layer, Scheme, gptq};
use crate::derive::dequantize::parts::Parts;
use crate::derive::dequantize::settings::{first_of, group_size, quoted, require_known};
use crate::error::bail;
use crate::view::Awq;
use crate::{DType, Result};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["awq"],
    signs: &[],
    needs_settings: true,
    check,
    stem_of: gptq::stem_of,
    output: ".weight",
    read_ahead: &[],
    read,
};

const LAYOUT_KEYS: &[&str] = &["version", "checkpoint_format", "format"];

fn check(settings: &Value) -> Result<()> {
    LAYOUT_KEYS.iter().try_for_each(|key| require_known(settings, key, &["gemm", "gemv"]))?;
    if settings["backend"] == "llm-awq" {
        bail!(Unsupported, "the layout of the backend llm-awq is not supported");
    }
    match first_of(settings, &["bits", "w_bit"]) {
        bits if bits.is_null() || *bits == 4 => Ok(()),
        bits => bail!(Unsupported, "codes of {} bits are not supported, only of 4", quoted(bits)),
    }
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, zeros) = (parts.typed(".qweight", DType::Int32)?, parts.typed(".qzeros", DType::Int32)?);
    let layout = first_of(parts.settings, LAYOUT_KEYS).as_str();
    let awq = Awq {
        is_gemm: layout.is_none_or(|layout| layout.eq_ignore_ascii_case("gemm")),
        group_size: group_size(first_of(parts.settings, &["group_size", "q_group_size"]))?,
    };
    Ok((Awq::SCHEME.into(), awq.values(&codes, &parts.float(".scales")?, &zeros)?))
}
