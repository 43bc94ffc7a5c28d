//! GPTQ: `(code - zero) * scale`.
//!
//! `X.qweight` is `[I * bits / 32, O]` and packed down its columns. `X.qzeros` is `[N, O * bits / 32]` and
//! packed along its rows. `X.scales` is `[N, O]`, and `X.g_idx` gives the group of each input.

use serde_json::Value;

use super::{Layer, Scheme};
use crate::derive::dequantize::parts::{Grouping, Parts, stem_before};
use crate::derive::dequantize::settings::{first_of, group_size, positive, require_known};
use crate::error::bail;
use crate::kernels::{Order, Packing, Sharing};
use crate::view::{ByColumns, View};
use crate::{DType, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["gptq"],
    signs: &[(".qweight", ".scales"), (".B", ".s")],
    needs_settings: true,
    check,
    stem_of,
    output: ".weight",
    read_ahead: &[".g_idx"],
    read,
};

const FORMAT_KEYS: &[&str] = &["checkpoint_format", "format"];

fn check(settings: &Value) -> Result<()> {
    if settings["is_marlin_format"] == true {
        bail!(Unsupported, "weights that were repacked for the Marlin kernel are not supported");
    }
    FORMAT_KEYS.iter().try_for_each(|key| require_known(settings, key, &["gptq", "gptq_v2"]))?;
    require_known(settings, "pack_dtype", &["int32", "torch.int32"])
}

/// AWQ has the same names. A vector called `scales` belongs to an activation.
pub(super) fn stem_of(tensor: &Tensor) -> Option<&str> {
    let marlin = || stem_before(tensor, &[".B"]).filter(|_| tensor.dtype() == DType::Int32);
    let scales = || stem_before(tensor, &[".scales"]).filter(|_| tensor.shape().len() == 2);
    stem_before(tensor, &[".qweight", ".qzeros", ".g_idx"]).or_else(scales).or_else(marlin)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (codes, zeros) = (parts.typed(".qweight", DType::Int32)?, parts.typed(".qzeros", DType::Int32)?);
    let scales = parts.float(".scales")?;
    let &[words, outputs] = codes.shape() else { return Err(parts.misfit(".qweight", &codes, "a matrix")) };
    let groups = scales.shape().first().copied().unwrap_or(0);
    let scales = parts.shaped(".scales", scales, &[groups, outputs])?;

    let words_for = |len: usize, bits: usize| len.saturating_mul(bits).div_ceil(32);
    let widths = variants(parts.settings, "bits").map(|bits| positive(bits, "bits"));
    let widths = widths.collect::<Result<Vec<_>>>()?;
    let fits = |&bits: &usize| zeros.shape() == [groups, words_for(outputs, bits)];
    let bits = the_one(widths.iter().copied().filter(fits), "bits")?.unwrap_or(widths[0]);
    if ![2, 3, 4, 8].contains(&bits) {
        bail!(Unsupported, "codes of {bits} bits are not supported, only of 2, 3, 4 and 8");
    }
    let zeros = parts.shaped(".qzeros", zeros, &[groups, words_for(outputs, bits)])?;

    let inputs = words.saturating_mul(32) / bits;
    if !(inputs * bits).is_multiple_of(32) {
        return Err(parts.misfit(".qweight", &codes, format_args!("whole codes of {bits} bits")));
    }
    let Grouping { len, index } = match parts.group_index(".g_idx", inputs, groups)? {
        Some(grouping) => grouping,
        None => Grouping { len: stated_group_size(parts.settings, inputs, groups)?, index: None },
    };
    let (packing, zeros) =
        (Packing { bits, order: Order::Rising }, zero_points(parts.settings, &zeros, outputs, bits)?);
    let stored = ByColumns { words: codes, packing, sharing: Sharing::Inputs, scales, zeros };
    Ok((format!("gptq int{bits}"), stored.values([outputs, inputs], len, index)?))
}

/// The model's value of a setting, then those that `dynamic` gives to some layers. The shapes tell which holds.
fn variants<'s>(settings: &'s Value, key: &'s str) -> impl Iterator<Item = &'s Value> {
    let overrides = settings["dynamic"].as_object().into_iter().flat_map(|rules| rules.values());
    [&settings[key]].into_iter().chain(overrides.filter_map(move |rule| rule.get(key)))
}

fn the_one(mut fitting: impl Iterator<Item = usize>, key: &str) -> Result<Option<usize>> {
    let first = fitting.next();
    if fitting.any(|other| Some(other) != first) {
        bail!(Unsupported, "its shapes do not tell which {key} of the setting dynamic applies to it");
    }
    Ok(first)
}

fn stated_group_size(settings: &Value, inputs: usize, groups: usize) -> Result<usize> {
    if settings["desc_act"] == true && groups > 1 {
        bail!(Malformed, "desc_act is set, but no g_idx gives the order of its inputs");
    }
    let sizes = variants(settings, "group_size").map(group_size).collect::<Result<Vec<_>>>()?;
    let fitting =
        sizes.iter().map(|&size| size.min(inputs.max(1))).filter(|&size| inputs.div_ceil(size) == groups);
    Ok(the_one(fitting, "group_size")?.unwrap_or(sizes[0]))
}

/// The first version stores them less one.
fn zero_points(settings: &Value, words: &View, outputs: usize, bits: usize) -> Result<View> {
    let unpack = |words: &View| words.unpack(1, outputs, bits, Order::Rising);
    if first_of(settings, FORMAT_KEYS).as_str().is_some_and(|format| format.eq_ignore_ascii_case("gptq_v2")) {
        return unpack(words);
    }
    if bits == 3 {
        return unpack(words)?.changed(|zeros| zeros.iter_mut().for_each(|zero| *zero = (*zero + 1) % 8));
    }
    // One was taken from all fields of a word at once, so that a zero point of 0 borrowed from its neighbour.
    let ones = u32::MAX / ((1 << bits) - 1);
    unpack(&words.changed(move |words| {
        for word in words.as_chunks_mut().0 {
            *word = u32::from_le_bytes(*word).wrapping_add(ones).to_le_bytes();
        }
    })?)
}
