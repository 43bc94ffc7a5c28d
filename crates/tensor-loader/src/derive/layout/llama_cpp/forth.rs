//! From a model's folder to what llama.cpp runs.

use model_layouts::llama_cpp::is_harmless_setting;
use serde_json::Value;

use super::config::Config;
use super::keys::Keys;
use super::rope::{FACTORS, Rope};
use super::tensors::Mover;
use super::tokenizer::{self, Tokenizer};
use super::{arrays, attention, files, general, hyperparameters, with_arrays};
use crate::catalog::Catalog;
use crate::derive::architecture::Architecture;
use crate::derive::layout::{Arrays, arrays_of, as_file};
use crate::derive::{state_dict, types};
use crate::hub::keys::HEADER_PREFIX;
use crate::hub::tokenizer::GENERATION_SETTINGS;
use crate::hub::{CONFIG, FileRole};
use crate::source::Bytes;
use crate::{Notice, Result};

/// `settings` stand in for the model's own.
pub(crate) fn as_llama_cpp(catalog: &Catalog, settings: Option<Value>) -> Result<Catalog> {
    let settings = settings.map_or_else(|| files::json(catalog, CONFIG), Ok)?;
    let config = Config::new(&settings)?;
    let mut keys = Keys::new(config.family.architecture);
    let (catalog, stored) = as_on_the_hub(catalog, &settings, &config)?;
    let context = &catalog.table.context;
    let moved = Mover::new(&config, context, stored)?.into_gguf()?;

    let rope = Rope::of(&config)?;
    hyperparameters::write(&config, rope.size, &mut keys)?;
    attention::write(&config, &mut keys)?;
    let mut tensors = Arrays::default();
    for (name, factors) in FACTORS.into_iter().zip(rope.write(&mut keys)?) {
        let view = factors.map(|factors| arrays::of_floats(context, &factors)).transpose()?;
        tensors.extend(view.map(|view| (name.to_owned(), arrays::left_wide(view))));
    }
    tensors.extend(moved);
    config
        .settings
        .refuse_unread(|name| is_harmless_setting(name) || config.family.unused.contains(&name))?;

    let tokenizer = Tokenizer::of_folder(&catalog, &config, &settings)?;
    let name = general::name(&settings, context.path.as_deref(), config.family.model_type);
    let generation = files::json(&catalog, GENERATION_SETTINGS)?;
    general::write(&tokenizer.fitting_name(name), &tensors, &generation, &mut keys)?;
    tokenizer.write(&mut keys);

    let mut model = with_arrays(&catalog, tensors)?;
    let is_own = |name: &&str| name.strip_prefix(HEADER_PREFIX) != Some("format");
    let dropped = catalog.notes.metadata.0.keys().map(|name| &**name).filter(is_own);
    keys.notices.extend(Notice::about("metadata left behind", dropped));
    let notes = &mut model.notes;
    notes.typed_header = Some(Bytes::held(context, keys.typed_header()?));
    notes.files.0.retain(|name, _| {
        let is_settings = [CONFIG, GENERATION_SETTINGS].contains(&&**name);
        !is_settings && FileRole::of(name) != FileRole::Tokenizer && tokenizer::template_name(name).is_none()
    });
    notes.metadata = keys.metadata;
    notes.notices.extend(keys.notices);
    let dtype = types::main_float(&model);
    types::update_gguf_file_type(&mut model, dtype);
    Ok(model)
}

/// The model, and the tensors of its language model as `save_pretrained` would write that alone.
fn as_on_the_hub(catalog: &Catalog, settings: &Value, config: &Config) -> Result<(Catalog, Arrays)> {
    let state = if catalog.notes.is_state_dict { catalog.edited() } else { state_dict(catalog)? };
    let architecture = Architecture::with_settings(&state, settings.clone());
    let mut catalog = as_file(&state, &architecture)?.unwrap_or(state);
    let (mut own, mut ignored, mut others) = (Arrays::default(), Vec::new(), Vec::new());
    let (prefix, other_parts) = config.whole.map_or(("", &[][..]), |whole| (whole.prefix, whole.others));
    for (name, array) in arrays_of(&catalog) {
        if architecture.is_ignored(&name) {
            ignored.push(name);
        } else if other_parts.iter().any(|part| name.starts_with(part)) {
            others.push(name);
        } else {
            // Codes are told before their layer is missed under its usual name.
            arrays::require_movable(&name, &array)?;
            own.insert(name.strip_prefix(prefix).unwrap_or(&name).to_owned(), array);
        }
    }
    let notices = [
        Notice::about("left out, as transformers does not load them", ignored).map(Notice::routine),
        Notice::about("left out, as llama.cpp's file holds only the language model", others),
    ];
    catalog.notes.notices.extend(notices.into_iter().flatten());
    Ok((catalog, own))
}
