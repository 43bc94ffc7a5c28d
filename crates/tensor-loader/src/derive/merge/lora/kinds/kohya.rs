//! A file of kohya's scripts, of LyCORIS or for ComfyUI: `lora_down` and `lora_up`, and an `alpha` for each layer.

use super::{Source, split_ending, unknown_part};
use crate::derive::merge::lora::adapter::Adapter;
use crate::derive::merge::lora::layer::{Measured, Part, Scale};
use crate::error::bail;
use crate::view::View;
use crate::{DType, Result};

const ALPHA: &str = ".alpha";

/// Only files of this kind have these.
const ENDINGS: &[(&str, Part)] = &[
    (".lora_down.weight", Part::A),
    (".lora_up.weight", Part::B),
    (".dora_scale", Part::Magnitudes),
    (".diff", Part::WeightChange),
    (".diff_b", Part::BiasChange),
    (".w_norm", Part::WeightChange),
    (".b_norm", Part::BiasChange),
];

/// Some trainers write these beside an alpha.
const PEFTS_ENDINGS: &[(&str, Part)] = &[(".lora_A.weight", Part::A), (".lora_B.weight", Part::B)];

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    // The state dict of a training run has all of a model, in which a tensor may well be called `alpha`.
    let has_alpha = !super::peft::recognizes(source) && source.has_name(|name| name.ends_with(ALPHA));
    has_alpha || source.has_name(|name| name.ends_with(ENDINGS[0].0) || name.ends_with(".diff"))
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    let (mut adapter, mut scaled, mut alphas) = (Adapter::default(), Vec::new(), Vec::new());
    source.for_each(|name, view| {
        if let Some(layer) = name.strip_suffix(ALPHA) {
            if view.len() != 1 {
                bail!(Malformed, "an alpha is one number, but it has shape {:?}", view.shape());
            }
            scaled.push(layer.to_owned());
            alphas.push(view.cast(DType::Float64)?.reshape(&[1])?);
            return Ok(());
        }
        let found = split_ending(name, ENDINGS).or_else(|| split_ending(name, PEFTS_ENDINGS));
        let (layer, part) = found.ok_or_else(unknown_part)?;
        let layer = adapter.layer(layer, Scale::Factor(1.0));
        if matches!((part, view.shape()), (Part::Magnitudes, [1, (2..), ..])) {
            layer.measured = Measured::Inputs;
        }
        layer.add(part, view)
    })?;
    if alphas.is_empty() {
        return Ok(adapter);
    }
    // One read for all, since the file may be far away.
    let alphas: Vec<f64> = source.tensors[0].with_view("alpha", View::concat(&alphas, 0)?).to_vec()?;
    for (layer, alpha) in scaled.iter().zip(alphas) {
        // To kohya's scripts, an alpha of 0 is none.
        let scale = if alpha == 0.0 { Scale::Factor(1.0) } else { Scale::Alpha(alpha) };
        adapter.layer(layer, Scale::Factor(1.0)).scale = scale;
    }
    Ok(adapter)
}
