//! Makes a model's `config.json` true of the weights that are written beside it.

use super::json::Object;
use crate::DType;

/// Where `transformers`, older compressed-tensors and MLX describe a quantization.
const QUANTIZATION_KEYS: [&str; 3] = ["quantization_config", "compression_config", "quantization"];
/// `transformers` writes the second, and reads both. Older versions read only the first.
const DTYPE_KEYS: [&str; 2] = ["torch_dtype", "dtype"];
const TIES: &str = "tie_word_embeddings";
/// The parts of a composite model have configurations of their own, which may have parts too.
const DEEPEST_PART: usize = 3;

pub(super) struct Config {
    object: Object,
    has_changed: bool,
}

impl Config {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut object = Object::parse(str::from_utf8(bytes).ok()?)?;
        // It names the file that the weights were in.
        let has_changed = object.remove("transformers_weights");
        Some(Self { object, has_changed })
    }

    pub(super) fn is_for_diffusers(&self) -> bool {
        self.object.get("_diffusers_version").is_some()
    }

    fn is_for_transformers(&self) -> bool {
        self.object.get("model_type").is_some()
    }

    /// Whether the model, or the language model within it, has this setting.
    fn has(&self, key: &str, value: &str) -> bool {
        let text = self.object.get("text_config").and_then(Object::parse);
        [&self.object].into_iter().chain(&text).any(|config| config.get(key) == Some(value))
    }

    /// `transformers` has left the key out where it was true.
    pub(super) fn ties_embeddings(&self) -> bool {
        self.is_for_transformers() && !self.has(TIES, "false")
    }

    pub(super) fn says_that_it_ties(&self) -> bool {
        self.has(TIES, "true")
    }

    pub(super) fn untie_embeddings(&mut self) {
        self.has_changed |= self.object.set(TIES, "false");
        self.edit(&|config| config.get(TIES) == Some("true") && config.set(TIES, "false"));
    }

    /// Says whether it had the `old` size.
    pub(super) fn resize_vocabulary(&mut self, old: usize, new: usize) -> bool {
        let (key, old, new) = ("vocab_size", old.to_string(), new.to_string());
        self.edit(&|config| config.get(key) == Some(&old) && config.set(key, &new))
    }

    pub(super) fn is_quantized(&self) -> bool {
        QUANTIZATION_KEYS.iter().filter_map(|key| self.object.get(key)).any(|value| value != "null")
    }

    pub(super) fn drop_quantization(&mut self) {
        self.edit(&|config| QUANTIZATION_KEYS.iter().filter(|key| config.remove(key)).count() > 0);
    }

    pub(super) fn set_dtype(&mut self, dtype: DType) {
        let dtype = format!("\"{dtype}\"");
        if self.is_for_transformers() && DTYPE_KEYS.iter().all(|key| self.object.get(key).is_none()) {
            self.has_changed |= self.object.set(DTYPE_KEYS[0], &dtype);
        }
        self.edit(&|config| {
            DTYPE_KEYS.iter().filter(|key| config.get(key).is_some() && config.set(key, &dtype)).count() > 0
        });
    }

    /// `None` if the old text is still true.
    pub(super) fn new_text(&self) -> Option<String> {
        self.has_changed.then(|| self.object.text(0) + "\n")
    }

    fn edit(&mut self, change: &dyn Fn(&mut Object) -> bool) -> bool {
        let has_changed = edit_with_parts(&mut self.object, change, 0);
        self.has_changed |= has_changed;
        has_changed
    }
}

/// Like `change`, it says whether anything is different.
fn edit_with_parts(config: &mut Object, change: &dyn Fn(&mut Object) -> bool, depth: usize) -> bool {
    let mut has_changed = change(config);
    for (key, value) in
        config.members_mut().filter(|(key, _)| depth < DEEPEST_PART && !QUANTIZATION_KEYS.contains(key))
    {
        let is_part = |part: &Object| key.ends_with("_config") || part.get("model_type").is_some();
        if let Some(mut part) = Object::parse(value).filter(is_part)
            && edit_with_parts(&mut part, change, depth + 1)
        {
            (*value, has_changed) = (part.text(depth + 1), true);
        }
    }
    has_changed
}
