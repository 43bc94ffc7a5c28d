//! A model's `config.json`, with what its family assumes where that is silent.

use model_layouts::llama_cpp::{Composite, Family, Size};
use serde_json::Value;

use super::settings::{Object, Settings, brief};
use crate::Result;
use crate::error::{bail, error};
use crate::hub::{CONFIG, keys};

pub(super) const LAYERS: &str = "num_hidden_layers";
pub(super) const TOKENS: &str = "vocab_size";
pub(super) const CONTEXT: &str = "max_position_embeddings";
pub(super) const WIDTH: &str = "hidden_size";
pub(super) const HEADS: &str = "num_attention_heads";
pub(super) const KEY_HEADS: &str = "num_key_value_heads";
pub(super) const HEAD_SIZE: &str = "head_dim";

pub(super) struct Config {
    pub(super) family: &'static Family,
    /// Set if the language model is only a part.
    pub(super) whole: Option<Composite>,
    pub(super) settings: Settings,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) heads: usize,
    key_heads: usize,
    pub(super) head_size: usize,
}

/// Of the table of families, which a test holds to be JSON.
pub(super) fn object(text: &str) -> Object {
    serde_json::from_str(text).unwrap_or_default()
}

/// The family of the model that `config` describes, and the whole that it is a part of.
pub(super) fn family_of(config: &Value) -> Result<(&'static Family, Option<Composite>)> {
    let Some(model_type) = config[keys::MODEL_TYPE].as_str() else {
        bail!(NotFound, "llama.cpp's layout needs a model's folder, whose settings name its type");
    };
    let family = Family::of_model_type(model_type).ok_or_else(|| {
        let known: Vec<_> = Family::ALL.iter().map(|family| family.model_type).collect();
        let model_type = brief(&config[keys::MODEL_TYPE]);
        error!(
            Unsupported,
            "the model type {model_type} has no layout for llama.cpp; {} do. Without its {CONFIG}, \
             a model is written as a bare container",
            known.join(", ")
        )
    })?;
    Ok((family, family.within.filter(|whole| whole.model_type == model_type)))
}

impl Config {
    pub(super) fn new(config: &Value) -> Result<Self> {
        let (family, whole) = family_of(config)?;
        let (class, known) =
            (&config[keys::ARCHITECTURES][0], whole.map_or(family.class, |whole| whole.class));
        if class.as_str().is_some_and(|class| !class.eq_ignore_ascii_case(known)) {
            bail!(Unsupported, "the class {} has no layout for llama.cpp; {known} does", brief(class));
        }
        let own = if whole.is_some() { &config[keys::TEXT_CONFIG] } else { config };
        let mut values = object(family.defaults);
        values.extend(own.as_object().cloned().unwrap_or_default());
        values.extend(config.get(keys::TIES).map(|ties| (keys::TIES.to_owned(), ties.clone())));
        for &(alias, usual) in family.aliases {
            if let Some(value) = values.remove(alias).filter(|value| !value.is_null()) {
                values.insert(usual.into(), value);
            }
        }
        if values.get(KEY_HEADS).is_none_or(Value::is_null) {
            values.insert(KEY_HEADS.into(), values.get(HEADS).cloned().unwrap_or_default());
        }

        let settings = Settings::new(values, "");
        let count = |name| settings.needed(name, Settings::count);
        let (layers, width, heads, key_heads) =
            (count(LAYERS)?, count(WIDTH)?, count(HEADS)?, count(KEY_HEADS)?);
        let head_size = settings.count(HEAD_SIZE)?.unwrap_or(width / heads);
        if head_size == 0 || head_size % 2 != 0 {
            bail!(Unsupported, "a head of {head_size} values cannot be rotated in pairs");
        }
        if !family.has_free_head_size && head_size.checked_mul(heads) != Some(width) {
            return Err(
                settings.refusal(HEAD_SIZE, format_args!("llama.cpp takes it to be {WIDTH} / {HEADS}"))
            );
        }
        if heads % key_heads != 0 {
            return Err(settings.refusal(KEY_HEADS, format_args!("must divide {HEADS}")));
        }
        Ok(Self { family, whole, settings, layers, width, heads, key_heads, head_size })
    }

    pub(super) fn count(&self, name: &str) -> Result<usize> {
        self.settings.needed(name, Settings::count)
    }

    pub(super) fn shape(&self, sizes: &[Size]) -> Result<Vec<usize>> {
        let of_heads = |heads: usize| heads.saturating_mul(self.head_size);
        let length = |size: &Size| {
            Ok(match *size {
                Size::One => 1,
                Size::Setting(name) => self.count(name)?,
                Size::Twice(name) => 2 * self.count(name)?,
                Size::Head => self.head_size,
                Size::Queries => of_heads(self.heads),
                Size::Keys => of_heads(self.key_heads),
                Size::Fused => of_heads(self.heads.saturating_add(2 * self.key_heads)),
            })
        };
        sizes.iter().map(length).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Family, object};

    #[test]
    fn the_table_holds_json() {
        for family in Family::ALL {
            assert!(!object(family.defaults).is_empty(), "{}", family.model_type);
            assert!(!object(family.fixed).is_empty(), "{}", family.model_type);
        }
    }
}
