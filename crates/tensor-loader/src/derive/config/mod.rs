//! Keeps a model's `config.json` true of its tensors.

mod json;

pub(crate) use self::json::Object;
use crate::catalog::Notes;
use crate::hub::{CONFIG, keys};
use crate::{DType, Result};

/// The parts of a composite model have configurations of their own, which may have parts too.
const DEEPEST_PART: usize = 3;

/// Edits a configuration, and leaves the rest of its text as it was written. Values are JSON text.
pub(crate) struct ConfigEditor {
    object: Object,
    has_changed: bool,
}

/// What `name` is, without the subfolder or the component of a pipeline that it is listed under.
pub(crate) fn is_file(name: &str, file: &str) -> bool {
    name.strip_suffix(file).is_some_and(|front| front.is_empty() || front.ends_with(['/', '.']))
}

impl Notes {
    /// Edits the side file `name`, if it is there and is a JSON object. Says whether that changed it.
    pub(crate) fn edit_config(&mut self, name: &str, edit: impl FnOnce(&mut ConfigEditor)) -> Result<bool> {
        let Some(file) = self.files.get(name) else { return Ok(false) };
        let Some(mut editor) = ConfigEditor::parse(&file.read()?) else { return Ok(false) };
        edit(&mut editor);
        if editor.has_changed {
            let edited = file.with_contents((editor.object.text(0) + "\n").into_bytes());
            self.files.0.insert(name.into(), edited.into());
        }
        Ok(editor.has_changed)
    }

    /// Edits the model's `config.json`, or that of each component of a pipeline.
    pub(crate) fn edit_configs(&mut self, edit: impl Fn(&mut ConfigEditor)) -> Result<()> {
        let names: Vec<_> = self.files.0.keys().filter(|name| is_file(name, CONFIG)).cloned().collect();
        names.iter().try_for_each(|name| self.edit_config(name, &edit).map(drop))
    }
}

impl ConfigEditor {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        Some(Self { object: Object::parse(str::from_utf8(bytes).ok()?)?, has_changed: false })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.object.get(key)
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.has_changed |= self.object.set(key, value);
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.has_changed |= self.object.remove(key);
    }

    /// Applies `change` to the model's settings and to those of its parts. Like `change`, it says whether
    /// anything is different.
    pub(crate) fn edit_with_parts(&mut self, change: &dyn Fn(&mut Object) -> bool) -> bool {
        let has_changed = edit_with_parts(&mut self.object, change, 0);
        self.has_changed |= has_changed;
        has_changed
    }

    pub(crate) fn is_quantized(&self) -> bool {
        let text = self.get(keys::TEXT_CONFIG).and_then(Object::parse);
        let describes = |config: &Object| {
            keys::QUANTIZATIONS.iter().any(|key| config.get(key).is_some_and(|value| value != "null"))
        };
        [&self.object].into_iter().chain(&text).any(describes)
    }

    pub(crate) fn drop_quantization(&mut self) {
        self.edit_with_parts(&|config| {
            keys::QUANTIZATIONS.iter().filter(|key| config.remove(key)).count() > 0
        });
    }

    /// The type that the model is loaded in.
    pub(crate) fn set_dtype(&mut self, dtype: DType) {
        let dtype = format!("\"{dtype}\"");
        if self.get(keys::MODEL_TYPE).is_some() && keys::DTYPES.iter().all(|key| self.get(key).is_none()) {
            self.set(keys::DTYPES[0], &dtype);
        }
        self.edit_with_parts(&|config| {
            keys::DTYPES.iter().filter(|key| config.get(key).is_some() && config.set(key, &dtype)).count() > 0
        });
    }
}

fn edit_with_parts(config: &mut Object, change: &dyn Fn(&mut Object) -> bool, depth: usize) -> bool {
    let mut has_changed = change(config);
    for (key, value) in
        config.members_mut().filter(|(key, _)| depth < DEEPEST_PART && !keys::QUANTIZATIONS.contains(key))
    {
        let is_part = |part: &Object| key.ends_with("_config") || part.get(keys::MODEL_TYPE).is_some();
        if let Some(mut part) = Object::parse(value).filter(is_part)
            && edit_with_parts(&mut part, change, depth + 1)
        {
            (*value, has_changed) = (part.text(depth + 1), true);
        }
    }
    has_changed
}
