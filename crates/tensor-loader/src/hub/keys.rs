//! The keys of `config.json`, and of a safetensors header.

pub(crate) const MODEL_TYPE: &str = "model_type";
/// Names the model's class.
pub(crate) const ARCHITECTURES: &str = "architectures";
pub(crate) const TIES: &str = "tie_word_embeddings";
/// The settings of the language model within a composite one.
pub(crate) const TEXT_CONFIG: &str = "text_config";
/// Names the file that holds the weights, if that has no usual name.
pub(crate) const WEIGHTS_FILE: &str = "transformers_weights";
/// Only a model of diffusers has it.
pub(crate) const DIFFUSERS_VERSION: &str = "_diffusers_version";
/// transformers 5 writes the second, and reads both. Older versions read only the first.
pub(crate) const DTYPES: [&str; 2] = ["torch_dtype", "dtype"];

pub(crate) const QUANTIZATION: &str = "quantization_config";
/// Where older compressed-tensors describes a quantization.
pub(crate) const COMPRESSION: &str = "compression_config";
pub(crate) const MLX_QUANTIZATION: &str = "quantization";
pub(crate) const QUANTIZATIONS: [&str; 3] = [QUANTIZATION, COMPRESSION, MLX_QUANTIZATION];

/// The entry of a safetensors header that holds its metadata.
pub(crate) const HEADER_METADATA: &str = "__metadata__";
/// What reading puts in front of the keys in that entry.
pub(crate) const HEADER_PREFIX: &str = "__metadata__.";

/// Whether an entry of that metadata whose value names a tensor is the note of a tie, which no flag marks.
///
/// safetensors' `save_model` keeps the first name in alphabetical order, and notes each other as `dropped: kept`.
/// huggingface_hub may keep a later one, such as the embedding for `lm_head.weight`. A key without a dot is more
/// likely a user's word than a parameter of the root module.
pub(crate) fn is_tie_note(dropped: &str, kept: &str) -> bool {
    dropped.rsplit_once('.').is_some_and(|(_, key)| kept < dropped || kept.rsplit('.').next() == Some(key))
}
