//! The names that diffusers had before it used PEFT. Its training scripts still write them for the layers of
//! attention, beside PEFT's for all others.

use std::borrow::Cow;

use model_layouts::image::layer_of_processor;

use super::split_ending;

/// Each ending, and PEFT's for it.
const ENDINGS: &[(&str, &str)] = &[
    (".lora.down.weight", "lora_A.weight"),
    (".lora.up.weight", "lora_B.weight"),
    (".lora.up.bias", "lora_B.bias"),
    ("_lora.down.weight", "lora_A.weight"),
    ("_lora.up.weight", "lora_B.weight"),
    (".lora_linear_layer.down.weight", "lora_A.weight"),
    (".lora_linear_layer.up.weight", "lora_B.weight"),
    (".lora_linear_layer.up.bias", "lora_B.bias"),
];

/// `name` as PEFT spells it.
pub(super) fn in_peft(name: &str) -> Cow<'_, str> {
    match split_ending(name, ENDINGS) {
        Some((layer, ending)) => format!("{}.{ending}", layer_of_processor(layer)).into(),
        None => name.into(),
    }
}
