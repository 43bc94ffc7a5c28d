//! A folder of PEFT: `adapter_config.json`, beside what `save_pretrained` writes or a training run's own state dict.

use std::rc::Rc;

use super::{Source, no_settings, unknown_part};
use crate::Result;
use crate::catalog::without_bom;
use crate::derive::merge::lora::adapter::{Adapter, TrainedRows};
use crate::derive::merge::lora::layer::{Part, Scale};
use crate::derive::merge::lora::settings::Settings;
use crate::error::bail;
use crate::hub::ADAPTER_CONFIG;
use crate::view::View;

pub(super) const MODEL: &str = "base_model.model.";
/// Keys that the wrappers of PyTorch, and then those of PEFT, add to the names of the model within.
const TORCH_WRAPPERS: &[&str] = &["_checkpoint_wrapped_module", "_fsdp_wrapped_module", "_orig_mod"];
const WRAPPERS: &[&str] = &["base_layer", "original_module", "token_adapter"];

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    source.catalog.notes.files.get(ADAPTER_CONFIG).is_some()
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    let config = source.settings()?;
    let text = source.catalog.notes.files.get(ADAPTER_CONFIG).ok_or_else(no_settings)?.read()?;
    let settings = Rc::new(Settings::new(config.require()?, without_bom(&text), "", source.vouched)?);
    let mut reader = Reader::default();
    // The factors come first, since only they tell whether the adapter's name is in the keys.
    for takes_factors in [true, false] {
        source.for_each(|name, view| match name.contains(".lora_") == takes_factors {
            true => reader.add(name, view, Some(&settings), ""),
            false => Ok(()),
        })?;
    }
    Ok(Adapter { settings: Some(settings), ..reader.adapter })
}

/// Sorts tensors by the names that PEFT gives them.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) adapter: Adapter,
    /// In a model's own state dict the adapter has a name, such as `default`.
    adapter_name: Option<String>,
}

fn unwrapped(keys: &[&str]) -> String {
    keys.iter().copied().filter(|key| !WRAPPERS.contains(key)).collect::<Vec<_>>().join(".")
}

impl Reader {
    /// `prefix` is a start of the name that the settings do not know of. Without settings, a product is not scaled.
    pub(super) fn add(
        &mut self,
        name: &str,
        view: &View,
        settings: Option<&Rc<Settings>>,
        prefix: &str,
    ) -> Result<()> {
        let keys: Vec<_> =
            name[prefix.len()..].split('.').filter(|key| !TORCH_WRAPPERS.contains(key)).collect();
        let model = keys.windows(2).position(|pair| pair == ["base_model", "model"]);
        let keys = &keys[model.map_or(0, |position| position + 2)..];
        let is_peft = |key: &&str| {
            *key == "modules_to_save" || key.starts_with("lora_") || key.starts_with("trainable_tokens_")
        };
        let Some(position) = keys.iter().rposition(is_peft) else {
            let tensor = unwrapped(keys);
            let is_copy = !keys.iter().any(|key| WRAPPERS.contains(key))
                && settings.is_some_and(|settings| settings.is_copied(&tensor));
            self.adapter.replace(&[prefix, &tensor].concat(), view, is_copy);
            return Ok(());
        };
        let (path, key, rest) = (&keys[..position], keys[position], &keys[position + 1..]);
        let layer = [prefix, &unwrapped(path)].concat();
        let (part, is_embedding) = match (key, self.without_adapter_name(key, rest)?) {
            ("lora_A", [] | ["weight"]) => (Part::A, false),
            ("lora_B", [] | ["weight"]) => (Part::B, false),
            ("lora_B", ["bias"]) => (Part::BiasOfB, false),
            ("lora_embedding_A", []) => (Part::A, true),
            ("lora_embedding_B", []) => (Part::B, true),
            ("lora_magnitude_vector", [] | ["weight"]) => (Part::Magnitudes, false),
            ("modules_to_save", rest) => {
                self.adapter.replace(&format!("{layer}.{}", rest.join(".")), view, true);
                return Ok(());
            }
            ("trainable_tokens_delta", []) => {
                let indices = settings.and_then(|settings| settings.trained_rows(&unwrapped(path)));
                let tensor = format!("{layer}.weight");
                self.adapter.trained_rows.push(TrainedRows { tensor, indices, values: view.clone() });
                return Ok(());
            }
            // These serve only the training, and PEFT's merge passes over them too.
            ("trainable_tokens_original" | "lora_velora_embed" | "lora_monteclora_sampler", _) => {
                return Ok(());
            }
            _ => return Err(unknown_part()),
        };
        // A layer within a wrapper, such as the output of a `MultiheadAttention`, is scaled like the wrapper.
        let outermost = path.split(|key| *key == "base_layer").next().unwrap_or_default().join(".");
        let scale = settings.map_or(Scale::Factor(1.0), |settings| Scale::Peft(settings.clone(), outermost));
        let entry = self.adapter.layer(&[prefix, &path.join(".")].concat(), scale);
        entry.name = layer;
        entry.is_transposed = is_embedding.then_some(true).or(entry.is_transposed);
        entry.add(part, view)
    }

    /// The keys that follow PEFT's `key`, less the adapter's name.
    fn without_adapter_name<'k>(&mut self, key: &str, rest: &'k [&'k str]) -> Result<&'k [&'k str]> {
        let Some((&first, after)) = rest.split_first() else { return Ok(rest) };
        match key {
            "modules_to_save" if self.adapter_name.as_deref() == Some(first) => Ok(after),
            "lora_A" | "lora_B" | "lora_magnitude_vector" if matches!(rest, ["weight" | "bias"]) => Ok(rest),
            "modules_to_save" | "lora_monteclora_sampler" => Ok(rest),
            _ => match self.adapter_name.get_or_insert_with(|| first.to_owned()) {
                known if known == first => Ok(after),
                known => bail!(Ambiguous, "the file holds several adapters, {known:?} and {first:?}"),
            },
        }
    }
}
