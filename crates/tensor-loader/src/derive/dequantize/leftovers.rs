//! Accounts for the tensors that no layer took. None may be a scale, or codes that have lost theirs.

use foldhash::{HashMap, HashSet};

use super::QuantizedLayer;
use super::codes::{is_codes_of_keras, is_float8, may_be_codes};
use super::parts::Scope;
use super::schemes::comfy;
use super::settings::WITHOUT_SETTINGS;
use crate::error::{bail, error};
use crate::{Result, Tensor};

/// The last keys of the scales that a runtime applies to activations and caches. Real weights need none.
const RUNTIME_SCALES: &[&str] = &[
    "input_scale",
    "input_global_scale",
    "input_zero_point",
    "input_scale_ub",
    "activation_scale",
    "scale_input",
    "qscale_act",
    "output_zero_point",
    "k_scale",
    "v_scale",
    "k_zero_point",
    "v_zero_point",
    "_weight_act_quant_scale",
    "_weight_act_quant_zero_point",
];
/// The same, where the key could also be a model's own. Such a scale is one number.
const RUNTIME_SCALARS: &[&str] = &["q_scale", "kv_scale", "prob_scale", "output_scale"];

/// Words by which a tensor shows that the narrow numbers beside it are codes.
const SCALE_WORDS: &[&str] = &["scale", "scb", "zero", "offset", "absmax", "quant"];

/// The module of a name, and its last key.
fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// What the names of all tensors start with that would belong to the same layer as this one.
fn layer_of(name: &str) -> &str {
    let (module, key) = split(name);
    match name.split_once(".weight.") {
        Some((outer, _)) => outer,
        None if key.trim_start_matches(['_', 'q']).starts_with("weight") || key == "W_q" => module,
        None => name.strip_suffix("_weight").unwrap_or(name),
    }
}

/// The layers that a tensor may be a part of: its module, or a stack of experts whose name it continues.
fn holders(name: &str) -> impl Iterator<Item = &str> {
    const MOST_WORDS: usize = 8;
    let (module, key) = split(name);
    let stacks =
        key.match_indices('_').take(MOST_WORDS).map(move |(at, _)| &name[..name.len() - key.len() + at]);
    [module, layer_of(name)].into_iter().filter(move |holder| *holder != name).chain(stacks)
}

pub(super) fn is_like_scale(name: &str) -> bool {
    let key = split(name).1.to_lowercase();
    SCALE_WORDS.iter().any(|word| key.contains(word))
}

/// Numbers that a scale could go with, and that no layer took.
struct Bare<'t> {
    by_layer: HashMap<&'t str, &'t Tensor>,
    by_module: HashMap<&'t str, &'t Tensor>,
}

impl<'t> Bare<'t> {
    fn among(rest: &'t [Tensor], blocks: &'t [Tensor]) -> Self {
        // Loose arrays of bytes, such as images, are no layers.
        let is_bare = |codes: &&Tensor| {
            let is_in_module = codes.dtype().size() == 1 && codes.name().contains('.');
            may_be_codes(codes) && (is_weight(codes) || is_float8(codes.dtype()) || is_in_module)
        };
        let all = || rest.iter().filter(is_bare).filter(|codes| !is_like_scale(codes.name()));
        let by_layer = all().chain(blocks).map(|codes| (layer_of(codes.name()), codes)).collect();
        Self { by_layer, by_module: all().map(|codes| (split(codes.name()).0, codes)).collect() }
    }

    /// The codes whose scale `name` may be.
    fn scaled_by(&self, name: &str) -> Option<&'t Tensor> {
        let (module, key) = split(name);
        let is_only_scale = ["scale", "scales", "zero_point"].contains(&key.trim_start_matches('_'));
        let beside = || self.by_module.get(module).filter(|_| is_only_scale);
        let codes = holders(name).find_map(|holder| self.by_layer.get(holder)).or_else(beside)?;
        // Blocks know of those two, or else they are the model's own.
        let is_known = || ["scale", "input_scale"].contains(&key) || layer_of(codes.name()) != module;
        Some(*codes).filter(|codes| is_like_scale(name) && !(codes.blocks().is_some() && is_known()))
    }
}

fn is_weight(tensor: &Tensor) -> bool {
    layer_of(tensor.name()) != tensor.name()
}

/// Gives those of `rest` that only a runtime for the codes needs. The others are plain.
pub(super) fn sort_out(scope: &Scope<'_>, layers: &[QuantizedLayer], rest: &[Tensor]) -> Result<Vec<Tensor>> {
    let has_settings = !scope.settings.method.is_empty();
    let weights: HashSet<_> = layers.iter().map(QuantizedLayer::name).collect();
    let mut claimed: HashSet<_> = weights.iter().map(|name| layer_of(name)).collect();
    claimed.extend(layers.iter().filter_map(|layer| layer.codes().name().strip_suffix("_qdata")));
    // Beside a `weight`, only a bias is known to be harmless. A stack of experts has other stacks beside it.
    let modules: HashSet<_> = claimed.difference(&weights).copied().collect();
    let holding: HashSet<_> = claimed.iter().map(|layer| split(layer).0).collect();
    let has_blocks =
        |tensor: &Tensor| tensor.entry().array.own_quantization().is_some() && tensor.blocks().is_some();
    let blocks: Vec<_> = scope.catalog.tensors().filter(has_blocks).collect();
    let bare = Bare::among(rest, &blocks);
    comfy::require_scales(scope, rest)?;

    let mut dropped = Vec::new();
    for tensor in rest {
        let (name, key) = (tensor.name(), split(tensor.name()).1);
        let is_in_layer = holders(name).any(|holder| claimed.contains(holder));
        if !weights.contains(name)
            && !comfy::is_marker(tensor)
            && (scope.is_vouched(key) || scope.is_vouched(name))
        {
            continue;
        }
        if is_codes_of_keras(tensor) {
            bail!(
                Unsupported,
                "{name:?} is {}, and the quantized layers of Keras are not supported",
                tensor.dtype()
            );
        }
        if let Some(codes) = bare.scaled_by(name) {
            let (dtype, codes) = (codes.dtype(), codes.name());
            let refusal = error!(
                Unsupported,
                "{codes:?} is {dtype}, but has no scales that a known scheme reads, and {name:?} may be one"
            );
            return Err(if has_settings { refusal } else { refusal.at(WITHOUT_SETTINGS) });
        }
        let is_near = is_in_layer || holding.contains(split(name).0);
        let is_scalar = tensor.len() == 1 && (has_settings || !layers.is_empty());
        if comfy::is_marker(tensor)
            || (is_in_layer && key.ends_with("_input_scale"))
            || (RUNTIME_SCALES.contains(&key) && (is_near || is_scalar))
            || (RUNTIME_SCALARS.contains(&key) && is_near && is_scalar)
        {
            dropped.push(tensor.clone());
        } else if weights.contains(name) {
            bail!(Unsupported, "{name:?} belongs to a quantized layer, but its scheme has no such part");
        } else if is_in_layer
            && !key.ends_with("bias")
            && (is_like_scale(name)
                || [split(name).0, layer_of(name)].iter().any(|module| modules.contains(module)))
        {
            bail!(
                Unsupported,
                "{name:?} lies in a quantized layer, whose scheme has no such part; if it does not change the \
                 weights, vouch for {key:?}"
            );
        } else if scope.settings.method == "awq" && key == "scales" {
            bail!(
                Unsupported,
                "{name:?} divides an activation, and the next layer's weights are wrong without that"
            );
        } else if has_settings && may_be_codes(tensor) && is_weight(tensor) && !is_float8(tensor.dtype()) {
            bail!(Malformed, "{name:?} is {}, but has no scales that this scheme knows", tensor.dtype());
        }
    }
    Ok(dropped)
}
