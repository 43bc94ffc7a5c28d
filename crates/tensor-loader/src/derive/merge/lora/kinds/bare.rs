//! A file without settings, whose products are added as they are. Its names are PEFT's, or those that diffusers had
//! before it used PEFT.

use model_layouts::image::layer_of_processor;

use super::peft::{MODEL, Reader};
use super::{Source, no_settings, split_ending};
use crate::Result;
use crate::derive::merge::lora::adapter::Adapter;
use crate::derive::merge::lora::layer::{Part, Scale};

const OLDER_ENDINGS: &[(&str, Part)] = &[
    (".lora.down.weight", Part::A),
    (".lora.up.weight", Part::B),
    ("_lora.down.weight", Part::A),
    ("_lora.up.weight", Part::B),
    (".lora_linear_layer.down.weight", Part::A),
    (".lora_linear_layer.up.weight", Part::B),
];

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    source.has_name(|name| name.contains(".lora_") || split_ending(name, OLDER_ENDINGS).is_some())
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    // Such a file comes from a model of PEFT, which had an alpha.
    if source.has_name(|name| name.contains(MODEL)) && !source.vouched.contains("lora_alpha") {
        return Err(no_settings());
    }
    let has_alpha = source.catalog.notes.metadata.get("__metadata__.lora_alpha").is_some();
    source.vouched.account_for(has_alpha.then_some("lora_alpha"), &[])?;
    let mut reader = Reader::default();
    source.for_each(|name, view| {
        let Some((layer, part)) = split_ending(name, OLDER_ENDINGS) else {
            return reader.add(name, view, None, "");
        };
        reader.adapter.layer(&layer_of_processor(layer), Scale::Factor(1.0)).add(part, view)
    })?;
    Ok(reader.adapter)
}
