//! AWQ: GPTQ's names and formula with four bits, in the arrangements of [`Awq`].

use super::{Needs, Read, Scheme, gptq};
use crate::derive::dequantize::form::{Arrangement, Form, Layer};
use crate::derive::dequantize::json::quoted;
use crate::derive::dequantize::known::{CALIBRATION, COMMON};
use crate::derive::dequantize::parts::{Parts, Scope};
use crate::derive::dequantize::settings::{first_of, group_size, require_known};
use crate::error::bail;
use crate::view::Awq;
use crate::{DType, Result};

pub(super) const SCHEME: Scheme = Scheme {
    name: "awq",
    methods: &["awq"],
    signs: &[],
    needs: Needs::Settings,
    read_ahead: &[],
    reader,
    ..gptq::SCHEME
};

const LAYOUT_KEYS: &[&str] = &["version", "checkpoint_format", "format"];
const READ: &[&str] = &["bits", "w_bit", "group_size", "q_group_size", "pack_dtype", "data_type", "dynamic"];
/// Zero points are always stored.
const HARMLESS: &[&str] = &["zero_point", "do_fuse", "fuse_max_seq_len", "modules_to_fuse"];

fn reader<'s>(scope: &Scope<'s>) -> Result<Read<'s>> {
    let settings = &scope.settings.json;
    LAYOUT_KEYS.iter().try_for_each(|key| require_known(settings, key, &["gemm", "gemv"]))?;
    if settings["backend"] == "llm-awq" {
        bail!(Unsupported, "the layout of the backend llm-awq is not supported");
    }
    gptq::require_integers(settings)?;
    scope.account_for(settings, &[COMMON, CALIBRATION, LAYOUT_KEYS, READ, HARMLESS])?;
    scope.account_for_rules(&[])?;
    match first_of(settings, &["bits", "w_bit"]) {
        bits if bits.is_null() || *bits == 4 => Ok(Box::new(read)),
        bits => bail!(Unsupported, "codes of {} bits are not supported, only of 4", quoted(bits)),
    }
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, zeros) = (parts.typed(".qweight", DType::Int32)?, parts.typed(".qzeros", DType::Int32)?);
    let layout = first_of(parts.settings(), LAYOUT_KEYS).as_str();
    let awq = Awq {
        is_gemm: layout.is_none_or(|layout| layout.eq_ignore_ascii_case("gemm")),
        group_size: group_size(first_of(parts.settings(), &["group_size", "q_group_size"]))?,
    };
    let values = awq.values(&codes, &parts.float(".scales")?, &zeros)?;
    let arrangement =
        if awq.is_gemm { Arrangement::Columns } else { Arrangement::PaddedRows(awq.padded_words()) };
    Ok(Layer { form: Form::new(Awq::SCHEME, 4, &[1, awq.group_size]), values }.arranged(arrangement))
}
