//! A model folder as compressed-tensors, with the bytes that llm-compressor's `model_free_ptq` gives.

mod choice;
mod experts;
mod schemes;

use std::sync::Arc;

use foldhash::HashMap;

use self::choice::Choice;
pub(crate) use self::schemes::{SCHEMES, Scheme};
use super::{Rules, require_floats, spared};
use crate::catalog::{Builder, Catalog};
use crate::container::SideFile;
use crate::derive::architecture::Architecture;
use crate::derive::{edit, marked_if_quantized};
use crate::error::error;
use crate::hub::{CONFIG, keys};
use crate::kernels::quantize::{Levels, Scaling};
use crate::view::View;
use crate::view::encoded::{GlobalScale, ScaleBudget, ScaledForm};
use crate::{Format, Result, Tensor, check_expansion};

const WEIGHT: &str = ".weight";

fn global_scale(scheme: &Scheme, weights: &[&Tensor]) -> Option<Arc<GlobalScale>> {
    let views = weights.iter().map(|weight| (weight.name(), weight.view()));
    let dtype = ScaledForm::computes_in(weights.first()?.dtype());
    (scheme.form.scaling == Scaling::TwoLevel).then(|| GlobalScale::new(dtype, views))
}

/// The tensors that stand for `weight`, the codes first. Their names continue `layer`.
fn parts(
    (layer, weight): (&str, &Tensor),
    scheme: &Scheme,
    shared_scale: Option<Arc<GlobalScale>>,
    budget: &ScaleBudget,
) -> Result<Vec<Tensor>> {
    require_floats(weight)?;
    let global_scale = shared_scale.or_else(|| global_scale(scheme, &[weight]));
    let parts =
        scheme.form.apply(weight.view(), global_scale, budget).map_err(|error| {
            let finer = weight.shape().last().and_then(|&columns| scheme.finer_for(columns));
            weight.here(finer.map_or(error.clone(), |finer| {
                error!(InvalidArgument, "{error}; {} fits them", finer.name())
            }))
        })?;
    let shape = || View::of_values(weight.context(), weight.shape().iter().map(|&len| len as i64).collect());
    let views = [
        (if scheme.form.levels.bits() == 8 { "" } else { "_packed" }, Some(parts.codes)),
        ("_scale", Some(parts.scales)),
        ("_global_scale", parts.global_scale),
        ("_shape", (scheme.form.levels == Levels::Int4).then(shape).transpose()?),
    ];
    let named = |(ending, view): (&str, Option<View>)| {
        Some(weight.with_view(&[layer, WEIGHT, ending].concat(), view?))
    };
    Ok(views.into_iter().filter_map(named).collect())
}

pub(crate) fn quantized(catalog: &Catalog, main: &'static Scheme, rules: &Rules) -> Result<Catalog> {
    let architecture = Architecture::of(catalog)?;
    let choice = Choice::of(catalog, &architecture, main, rules)?;
    // Scales are small, and would let a read of any length pass the limit.
    check_expansion(choice.layers.values().map(|(weight, _)| weight))?;
    let mut shared_scales = HashMap::default();
    for pack in choice.packs(catalog)? {
        let weights: Vec<_> = pack.iter().map(|&layer| &choice.layers[layer].0).collect();
        let scale = global_scale(choice.layers[pack[0]].1, &weights);
        shared_scales.extend(pack.into_iter().zip(std::iter::repeat(scale)));
    }

    let (budget, mut followers) = (ScaleBudget::default(), HashMap::default());
    let with_codes = edit::tensors(catalog, |tensor| {
        // A buffer, such as a mask, may well be infinite.
        let Some(layer) = tensor.name().strip_suffix(WEIGHT) else { return Ok(Some(tensor.clone())) };
        let Some((_, scheme)) = choice.layers.get(layer) else { return spared(tensor).map(Some) };
        let mut parts = parts((layer, tensor), scheme, shared_scales.remove(layer).flatten(), &budget)?;
        let codes = parts.remove(0);
        followers.insert(codes.name().to_owned(), parts);
        Ok(Some(codes))
    })?;
    let mut builder = Builder::editing(&with_codes);
    for tensor in with_codes.tensors() {
        edit::add(&mut builder, &tensor, &tensor)?;
        for part in followers.remove(tensor.name()).into_iter().flatten() {
            if with_codes.position(part.name()).is_some() {
                return Err(part.here(error!(InvalidArgument, "a part of a quantized layer needs this name")));
            }
            edit::add(&mut builder, &tensor, &part)?;
        }
    }

    let targets = |scheme: &'static Scheme| {
        let weights =
            choice.layers.values().filter(|(_, its)| *its == scheme).map(|(weight, _)| weight.name());
        let names = weights.flat_map(|name| [name.to_owned(), architecture.module_name(name)]);
        let mut layers: Vec<_> =
            names.filter_map(|name| name.strip_suffix(WEIGHT).map(str::to_owned)).collect();
        layers.dedup();
        (scheme != main && !layers.is_empty()).then_some((scheme, layers))
    };
    let others = Vec::from_iter(SCHEMES.iter().filter_map(targets));
    let of_experts = choice.experts.scheme().filter(|_| !others.is_empty());
    let settings = schemes::settings(main, &others, of_experts, &choice.ignored);
    builder.notes.edit_config(CONFIG, |config| {
        config.drop_quantization();
        config.set(keys::QUANTIZATION, &settings);
    })?;
    let cautions = choice.cautions();
    builder.notes.notices.extend(choice.notices.into_iter().chain(cautions));
    Ok(marked_if_quantized(builder.finish()))
}

/// The codes of one matrix, which know their other parts as those of an opened folder do.
pub(crate) fn codes(weight: &Tensor, scheme: &Scheme) -> Result<Tensor> {
    check_expansion([weight])?;
    let layer = weight.name().strip_suffix(WEIGHT).unwrap_or(weight.name());
    let mut builder = Builder::uncharged(weight.context(), Format::Tensors);
    for part in parts((layer, weight), scheme, None, &ScaleBudget::default())? {
        edit::add(&mut builder, &part, &part)?;
    }
    let config = format!("{{\"{}\": {}}}", keys::QUANTIZATION, schemes::settings(scheme, &[], None, &[]));
    builder
        .notes
        .files
        .0
        .insert(CONFIG.into(), SideFile::of_bytes(weight.context(), config.into_bytes()).into());
    Ok(Tensor::at(&marked_if_quantized(builder.finish()).table, 0).with_name(weight.name()))
}
