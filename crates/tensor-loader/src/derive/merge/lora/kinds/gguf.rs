//! An adapter of llama.cpp: `NAME.lora_a` and `NAME.lora_b` for the base's tensor `NAME`.

use super::{Source, split_ending};
use crate::catalog::Catalog;
use crate::derive::merge::lora::adapter::Adapter;
use crate::derive::merge::lora::layer::{Part, Scale};
use crate::error::bail;
use crate::{Result, Value};

const TYPE: &str = "adapter.type";
const ALPHA: &str = "adapter.lora.alpha";
const HARMLESS: &[&str] = &["adapter.lora.task_name", "adapter.lora.prompt_prefix"];
const ENDINGS: &[(&str, Part)] = &[(".lora_a", Part::A), (".lora_b", Part::B)];

fn text<'c>(catalog: &'c Catalog, key: &str) -> Option<&'c str> {
    catalog.notes.metadata.get(key)?.as_str()
}

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    text(source.catalog, TYPE).is_some() || source.has_name(|name| name.ends_with(".weight.lora_a"))
}

fn scale(source: &Source<'_>) -> Result<Scale> {
    if let Some(kind) = text(source.catalog, TYPE).filter(|&kind| kind != "lora") {
        bail!(Unsupported, "its {TYPE} is {kind:?}, and only \"lora\" can be merged");
    }
    let architectures = [source.catalog, source.base].map(|each| text(each, "general.architecture"));
    if let [Some(ours), Some(theirs)] = architectures
        && ours != theirs
    {
        bail!(InvalidArgument, "its general.architecture is {ours:?}, but the base's is {theirs:?}");
    }
    let metadata = &source.catalog.notes.metadata;
    let settings = metadata.0.keys().map(|key| &**key).filter(|key| key.starts_with("adapter."));
    source.vouched.account_for(settings, &[&[TYPE, ALPHA], HARMLESS])?;
    Ok(match metadata.get(ALPHA).map(Value::as_f64) {
        // To llama.cpp, an alpha of 0 is none.
        None | Some(Some(0.0)) => Scale::Factor(1.0),
        Some(Some(alpha)) => Scale::Alpha(alpha),
        Some(None) => bail!(Malformed, "its {ALPHA} is not a number"),
    })
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    let (mut adapter, scale) = (Adapter::default(), scale(source)?);
    source.for_each(|name, view| {
        let Some((tensor, part)) = split_ending(name, ENDINGS) else {
            adapter.replace(name, view, false);
            return Ok(());
        };
        let layer = adapter.layer(tensor.strip_suffix(".weight").unwrap_or(tensor), scale.clone());
        // The embedding's A has a row for each token, so that llama.cpp can look tokens up in it.
        let is_embedding = tensor.ends_with("token_embd.weight");
        (layer.is_transposed, layer.is_stacked) = (Some(is_embedding), view.shape().len() == 3);
        match part {
            Part::A if is_embedding => layer.add(part, &view.permute(&[1, 0])?),
            _ => layer.add(part, view),
        }
    })?;
    Ok(adapter)
}
