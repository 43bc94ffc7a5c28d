//! GPTQ: `(code - zero) * scale`.
//!
//! `X.qweight` is `[I * bits / 32, O]` and packed down its columns. `X.qzeros` is `[N, O * bits / 32]` and
//! packed along its rows. `X.scales` is `[N, O]`, and `X.g_idx` gives the group of each input.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Needs, Read, Scheme};
use crate::derive::dequantize::form::{Arrangement, Form, Layer, Role};
use crate::derive::dequantize::json::members;
use crate::derive::dequantize::known::{CALIBRATION, COMMON};
use crate::derive::dequantize::parts::{Grouping, Parts, Scope, stem_before};
use crate::derive::dequantize::settings::{first_of, group_size, positive, require_known};
use crate::error::bail;
use crate::kernels::{Order, Packing, Sharing};
use crate::view::{ByColumns, View, WHOLE};
use crate::{DType, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    name: "gptq",
    methods: &["gptq"],
    signs: &[(".qweight", ".scales"), (".B", ".s")],
    needs: Needs::Settings,
    stem_of,
    output: ".weight",
    puts_outputs_first: true,
    roles: &[(".scales", Role::Scales), (".qzeros", Role::ZeroPoints), (".g_idx", Role::GroupIndex)],
    read_ahead: &[".g_idx"],
    reader,
};

const FORMAT_KEYS: &[&str] = &["checkpoint_format", "format"];
/// `dynamic` may give some layers their own.
const OF_LAYER: &[&str] = &["bits", "group_size"];
const READ: &[&str] = &["data_type", "dynamic", "pack_dtype"];
/// Every layer is tried with each.
const MOST_VARIANTS: usize = 64;

fn reader<'s>(scope: &Scope<'s>) -> Result<Read<'s>> {
    let settings = &scope.settings.json;
    if settings["is_marlin_format"] == true {
        bail!(Unsupported, "weights that were repacked for the Marlin kernel are not supported");
    }
    FORMAT_KEYS.iter().try_for_each(|key| require_known(settings, key, &["gptq", "gptq_v2"]))?;
    require_integers(settings)?;
    scope.account_for(settings, &[COMMON, CALIBRATION, FORMAT_KEYS, OF_LAYER, READ])?;
    scope.account_for_rules(OF_LAYER)?;
    let widths = variants(settings, "bits", |bits| positive(bits, "bits"));
    let sizes = variants(settings, "group_size", group_size);
    Ok(Box::new(move |parts| read(parts, widths.as_ref().map_err(Clone::clone)?, &sizes)))
}

pub(super) fn require_integers(settings: &Value) -> Result<()> {
    require_known(settings, "data_type", &["int"])?;
    require_known(settings, "pack_dtype", &["int32", "torch.int32"])
}

/// A vector called `scales` belongs to an activation.
fn stem_of<'t>(tensor: &'t Tensor, _: &Scope<'_>) -> Option<&'t str> {
    let marlin = || stem_before(tensor, &[".B"]).filter(|_| tensor.dtype() == DType::Int32);
    let scales = || stem_before(tensor, &[".scales"]).filter(|_| tensor.shape().len() == 2);
    stem_before(tensor, &[".qweight", ".qzeros", ".g_idx"]).or_else(scales).or_else(marlin)
}

/// A layer with an index has no need of the `sizes` of groups.
fn read(parts: &mut Parts<'_>, widths: &[usize], sizes: &Result<Vec<usize>>) -> Result<Layer> {
    let (codes, zeros) = (parts.typed(".qweight", DType::Int32)?, parts.typed(".qzeros", DType::Int32)?);
    let scales = parts.float(".scales")?;
    let &[words, outputs] = codes.shape() else { return Err(parts.misfit(".qweight", &codes, "a matrix")) };
    let groups = scales.shape().first().copied().unwrap_or(0);
    let scales = parts.shaped(".scales", scales, &[groups, outputs])?;

    let words_for = |len: usize, bits: usize| len.saturating_mul(bits).div_ceil(32);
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
    let Grouping { mut len, index } = match parts.group_index(".g_idx", inputs, groups)? {
        Some(grouping) => grouping,
        None => {
            let sizes = sizes.as_ref().map_err(Clone::clone)?;
            Grouping { len: stated_group_size(parts.settings(), sizes, inputs, groups)?, index: None }
        }
    };
    if groups == 1 && len >= inputs && sizes.as_ref().is_ok_and(|sizes| sizes.contains(&WHOLE)) {
        len = WHOLE;
    }
    let form =
        Form { is_scattered: index.is_some(), ..Form::new(format!("gptq int{bits}"), bits, &[1, len]) };
    let (packing, zeros) =
        (Packing { bits, order: Order::Rising }, zero_points(parts.settings(), &zeros, outputs, bits)?);
    let stored = ByColumns { words: codes, packing, sharing: Sharing::Inputs, scales, zeros };
    Ok(Layer { form, values: stored.values([outputs, inputs], len, index)? }.arranged(Arrangement::Columns))
}

/// The model's value of a setting, then the others that `dynamic` gives to some layers. The shapes tell which holds.
fn variants(settings: &Value, key: &str, parse: impl Fn(&Value) -> Result<usize>) -> Result<Vec<usize>> {
    let overrides = members(&settings["dynamic"]).filter_map(|(_, rule)| rule.get(key));
    let others = overrides.map(&parse).collect::<Result<BTreeSet<_>>>()?;
    if others.len() > MOST_VARIANTS {
        bail!(
            Unsupported,
            "more than {MOST_VARIANTS} values of {key} in the setting dynamic are not supported"
        );
    }
    Ok([parse(&settings[key])?].into_iter().chain(others).collect())
}

fn the_one(mut fitting: impl Iterator<Item = usize>, key: &str) -> Result<Option<usize>> {
    let first = fitting.next();
    if fitting.any(|other| Some(other) != first) {
        bail!(Unsupported, "its shapes do not tell which {key} of the setting dynamic applies to it");
    }
    Ok(first)
}

fn stated_group_size(settings: &Value, sizes: &[usize], inputs: usize, groups: usize) -> Result<usize> {
    if settings["desc_act"] == true && groups > 1 {
        bail!(Malformed, "desc_act is set, but no g_idx gives the order of its inputs");
    }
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
