//! What the libraries of Hugging Face call the files of a model's folder, and the settings in them.

mod files;
pub(crate) mod keys;
#[cfg_attr(not(all(feature = "gguf", feature = "lora")), allow(dead_code))]
pub(crate) mod tokenizer;
pub(crate) mod weights;

pub(crate) use self::files::*;
