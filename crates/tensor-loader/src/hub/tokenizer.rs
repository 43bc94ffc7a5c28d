//! The files that a trainer saves with a tokenizer, and which of them a loader prefers.

pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const SENTENCEPIECE: &str = "tokenizer.model";
pub(crate) const ADDED_TOKENS: &str = "added_tokens.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub(crate) const CHAT_TEMPLATE_JSON: &str = "chat_template.json";
pub(crate) const GENERATION_SETTINGS: &str = "generation_config.json";
pub(crate) const TOKENIZER_SETTINGS: &str = "tokenizer_config.json";
/// Loaders prefer these to a template within the tokenizer's settings.
pub(crate) const TEMPLATES: &[&str] = &[CHAT_TEMPLATE, CHAT_TEMPLATE_JSON];
/// These would be read together with a newer tokenizer, or in its place. A vocabulary to build one from would not.
pub(crate) const TOKENS: &[&str] = &[TOKENIZER, ADDED_TOKENS, SPECIAL_TOKENS];
/// How a model is prompted, and how its other inputs are prepared.
pub(crate) const OTHER_SETTINGS: &[&str] = &[
    GENERATION_SETTINGS,
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
];
