//! Makes a model's `config.json` true of the weights that are written beside it.

use super::json::Object;
use crate::DType;

/// Where `transformers`, older compressed-tensors and MLX describe a quantization.
const QUANTIZATION_KEYS: [&str; 3] = ["quantization_config", "compression_config", "quantization"];
/// `transformers` renamed the key in version 4.56, and reads both.
const DTYPE_KEYS: [&str; 2] = ["torch_dtype", "dtype"];
/// The parts of a composite model have configurations of their own, which may have parts too.
const DEEPEST_PART: usize = 3;

pub(super) struct Config(Object);

impl Config {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        Object::parse(str::from_utf8(bytes).ok()?).map(Self)
    }

    pub(super) fn is_for_diffusers(&self) -> bool {
        self.0.get("_diffusers_version").is_some()
    }

    /// `transformers` has left the key out where it was true.
    pub(super) fn ties_embeddings(&self) -> bool {
        let text = self.0.get("text_config").and_then(Object::parse);
        let denies = |config: &Object| config.get("tie_word_embeddings") == Some("false");
        self.0.get("model_type").is_some() && !denies(&self.0) && !text.as_ref().is_some_and(denies)
    }

    pub(super) fn is_quantized(&self) -> bool {
        QUANTIZATION_KEYS.iter().filter_map(|key| self.0.get(key)).any(|value| value != "null")
    }

    /// The new text, or `None` if the old one is still true.
    pub(super) fn updated(&mut self, dtype: Option<DType>, is_dequantized: bool) -> Option<String> {
        let dtype = dtype.map(|dtype| format!("\"{dtype}\""));
        // It names the file that the weights were in.
        let mut has_changed = self.0.remove("transformers_weights");
        let lacks_dtype = DTYPE_KEYS.iter().all(|key| self.0.get(key).is_none());
        if let Some(dtype) = dtype.as_ref().filter(|_| lacks_dtype && self.0.get("model_type").is_some()) {
            has_changed |= self.0.set(DTYPE_KEYS[0], dtype);
        }
        has_changed |= update(&mut self.0, dtype.as_deref(), is_dequantized, 0);
        has_changed.then(|| self.0.text(0) + "\n")
    }
}

fn update(config: &mut Object, dtype: Option<&str>, is_dequantized: bool, depth: usize) -> bool {
    let mut has_changed = false;
    for key in QUANTIZATION_KEYS.iter().filter(|_| is_dequantized) {
        has_changed |= config.remove(key);
    }
    for key in DTYPE_KEYS {
        if let Some(dtype) = dtype.filter(|_| config.get(key).is_some()) {
            has_changed |= config.set(key, dtype);
        }
    }
    for (key, value) in
        config.members_mut().filter(|(key, _)| depth < DEEPEST_PART && !QUANTIZATION_KEYS.contains(key))
    {
        let is_part = |part: &Object| key.ends_with("_config") || part.get("model_type").is_some();
        if let Some(mut part) = Object::parse(value).filter(is_part)
            && update(&mut part, dtype, is_dequantized, depth + 1)
        {
            (*value, has_changed) = (part.text(depth + 1), true);
        }
    }
    has_changed
}
