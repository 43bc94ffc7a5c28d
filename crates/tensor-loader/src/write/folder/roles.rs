//! What the files beside a model's weights are for, by their names.

use std::path::{Component, Path};

pub(super) const CONFIG: &str = "config.json";
pub(super) const ADAPTER_CONFIG: &str = "adapter_config.json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Changes how the weights are loaded or run.
    Settings,
    /// Describes how the weights are quantized.
    Quantization,
    Tokenizer,
    /// The state of a training run, weights in another form, or a note on how they were split.
    NotServed,
    /// Such as a licence, or a model's own code.
    Other,
}

const WEIGHT_EXTENSIONS: &[&str] = &[
    "safetensors",
    "bin",
    "pt",
    "pth",
    "ckpt",
    "gguf",
    "distcp",
    "metadata",
    "h5",
    "msgpack",
    "ot",
    "onnx",
    "onnx_data",
    "tflite",
    "nemo",
    "pkl",
];

impl Role {
    pub(super) fn of(name: &str) -> Self {
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        match name {
            CONFIG
            | ADAPTER_CONFIG
            | "generation_config.json"
            | "preprocessor_config.json"
            | "processor_config.json" => Self::Settings,
            "quantize_config.json"
            | "quant_config.json"
            | "hf_quant_config.json"
            | "quantization_config.json"
            | "recipe.yaml" => Self::Quantization,
            "tokenizer.json"
            | "tokenizer.model"
            | "tokenizer_config.json"
            | "special_tokens_map.json"
            | "added_tokens.json"
            | "vocab.json"
            | "vocab.txt"
            | "merges.txt"
            | "spiece.model"
            | "chat_template.jinja"
            | "chat_template.json" => Self::Tokenizer,
            "trainer_state.json" | "zero_to_fp32.py" | "zero_to_torch.py" | "latest" | "fsdp_config.json"
            | "checklist.chk" => Self::NotServed,
            _ if name.starts_with('.') || name.starts_with("events.out.tfevents") => Self::NotServed,
            _ if WEIGHT_EXTENSIONS.contains(&extension)
                || (extension == "json" && name.contains(".index.")) =>
            {
                Self::NotServed
            }
            _ => Self::Other,
        }
    }
}

/// Whether a name from the source is that of a file right inside the folder, on every system.
pub(in crate::write) fn is_plain(name: &str) -> bool {
    let is_special = |character: char| character.is_control() || "/\\:".contains(character);
    !name.contains(is_special) && matches!(Path::new(name).components().next(), Some(Component::Normal(_)))
}
