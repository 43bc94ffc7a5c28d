//! The files that a trainer saves with a tokenizer, and which of them a loader prefers.

pub(crate) const TOKENIZER_SETTINGS: &str = "tokenizer_config.json";
/// Loaders prefer these to a template within the tokenizer's settings.
pub(crate) const TEMPLATES: &[&str] = &["chat_template.jinja", "chat_template.json"];
/// These would be read together with a newer tokenizer, or in its place. A vocabulary to build one from would not.
pub(crate) const TOKENS: &[&str] = &["tokenizer.json", "added_tokens.json", "special_tokens_map.json"];
/// How a model is prompted, and how its other inputs are prepared.
pub(crate) const OTHER_SETTINGS: &[&str] = &[
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
];
