//! From what llama.cpp runs to a model's folder.

use model_layouts::llama_cpp::Family;
use serde_json::{Value as Json, json};

use super::config::{Config, TOKENS, family_of};
use super::keys::{self, ARCHITECTURE};
use super::rope::{self, FACTORS, Factors};
use super::settings::Object;
use super::tensors::Mover;
use super::tokenizer::{self, Tokenizer};
use super::{arrays, attention, files, general, hyperparameters, with_arrays};
use crate::catalog::Catalog;
use crate::derive::layout::{Arrays, Tokens, arrays_of};
use crate::derive::renamed;
use crate::error::{bail, error};
use crate::hub::tokenizer::GENERATION_SETTINGS;
use crate::hub::{CONFIG, FileRole, keys as hub};
use crate::source::Fetched;
use crate::{ErrorKind, Notice, Result, Value};

/// Keys that say nothing which the others and the tensors do not.
const HARMLESS_KEYS: [&str; 3] = ["rope.scaling.finetuned", "tensor_data_layout", "vocab_size"];

fn architecture(catalog: &Catalog) -> Option<&str> {
    catalog.notes.typed_header.as_ref()?;
    let metadata = &catalog.notes.metadata;
    let architecture = metadata.get(ARCHITECTURE)?.as_str()?;
    // Adapters and diffusion models name an architecture too, but have no settings.
    metadata.get(&format!("{architecture}.block_count")).map(|_| architecture)
}

pub(crate) fn is_llama_cpp(catalog: &Catalog) -> bool {
    architecture(catalog).is_some()
}

fn family(catalog: &Catalog) -> Result<&'static Family> {
    let architecture = architecture(catalog).unwrap_or_default();
    let experts = catalog.notes.metadata.get(&format!("{architecture}.expert_count"));
    Family::of_architecture(architecture, experts.is_some_and(|count| count.as_i64() != Some(0))).ok_or_else(
        || {
            let mut known: Vec<_> = Family::ALL.iter().map(|family| family.architecture).collect();
            known.dedup();
            let known = known.join(", ");
            error!(
                Unsupported,
                "the architecture {architecture:.80?} has no layout for transformers; {known} do"
            )
        },
    )
}

/// `model` under the names of `other`, if only the first is llama.cpp's and they share no name.
pub(crate) fn named_like(model: &Catalog, other: &Catalog) -> Result<Option<Catalog>> {
    let shares_names = || model.arrays().any(|(name, _)| other.position(name).is_some());
    if !is_llama_cpp(model) || is_llama_cpp(other) || family(model).is_err() || shares_names() {
        return Ok(None);
    }
    let model = from_llama_cpp(model, Tokens::Unneeded)?;
    match files::json(other, CONFIG).and_then(|config| family_of(&config)) {
        Ok((_, Some(whole))) => renamed(&model, |name| [whole.prefix, name].concat()).map(Some),
        _ => Ok(Some(model)),
    }
}

/// In the layout of the Hub.
pub(crate) fn from_llama_cpp(catalog: &Catalog, tokens: Tokens) -> Result<Catalog> {
    let (family, metadata) = (family(catalog)?, &catalog.notes.metadata);
    let (own, mut stored) = (keys::own(metadata, family.architecture), arrays_of(catalog));
    let mut settings = Object::new();
    settings.insert(hub::MODEL_TYPE.into(), family.model_type.into());
    settings.insert(hub::ARCHITECTURES.into(), json!([family.class]));
    settings.extend(vocabulary_size(catalog, family).map(|size| (TOKENS.to_owned(), size.into())));
    hyperparameters::read(family, &own, &mut settings)?;
    let config = Config::new(&settings.clone().into())?;
    let factors = take_factors(&mut stored, config.head_size)?;
    let tensors = Mover::new(&config, &catalog.table.context, stored)?.into_hub(&mut settings)?;
    attention::read(&config, &own, &mut settings)?;
    rope::read(&config, &own, &factors, &mut settings)?;
    own.require("attention.causal", &Json::Bool(true))?;
    let is_no_experts =
        |key: &str| metadata.get(&format!("{}.{key}", family.architecture)) == Some(&Value::Int(0));
    own.refuse_unread(|key| {
        HARMLESS_KEYS.contains(&key) || key.starts_with("expert_") && is_no_experts(key)
    })?;

    let mut model = with_arrays(catalog, tensors)?;
    model.notes.typed_header = None;
    // Whatever lay beside the file would be read together with what is made here.
    model.notes.files.0.retain(|name, _| FileRole::of(name) != FileRole::Tokenizer);
    let mut generation = general::read_sampling(metadata);
    match (tokens != Tokens::Unneeded).then(|| Tokenizer::of_metadata(metadata)).transpose() {
        Ok(Some(Some(tokenizer))) => {
            settings.extend(tokenizer.model_settings());
            generation.extend(tokenizer.generation_settings());
            tokenizer.add_files(&mut model, config.count(super::config::CONTEXT)?);
        }
        Ok(_) => {}
        Err(error) if tokens == Tokens::IfKnown && error.kind() == ErrorKind::Unsupported => {
            model.notes.notices.push(Notice::new(format!("the tokenizer is left behind: {error}")));
        }
        Err(error) => return Err(error),
    }
    files::add_json(&mut model, CONFIG, &settings.into());
    if !generation.is_empty() {
        files::add_json(&mut model, GENERATION_SETTINGS, &generation.into());
    }
    let is_read = |key: &&str| {
        let starts = [family.architecture, "tokenizer.", "general.sampling.", ARCHITECTURE];
        starts.iter().any(|start| key.starts_with(start))
    };
    let dropped = metadata.0.keys().map(|key| &**key).filter(|key| !is_read(key));
    model.notes.notices.extend(Notice::about("metadata left behind", dropped).map(Notice::routine));
    Ok(model)
}

fn vocabulary_size(catalog: &Catalog, family: &Family) -> Option<usize> {
    let embedding = format!("{}.weight", family.layers(0).next()?.gguf);
    let rows = catalog.view(&embedding).and_then(|view| view.shape().first().copied());
    rows.or_else(|| tokenizer::count(&catalog.notes.metadata))
}

fn take_factors(stored: &mut Arrays, most: usize) -> Result<Factors> {
    let mut factors = Factors::default();
    for (name, factors) in FACTORS.into_iter().zip(&mut factors) {
        let Some(array) = stored.shift_remove(name) else { continue };
        arrays::require_movable(name, &array)?;
        if array.view.len() > most || !array.view.dtype().is_float() {
            bail!(Malformed, "{name:?} must hold a float for each frequency");
        }
        let exact = &array.unrounded().unwrap_or(&array).view;
        *factors = Some(exact.read_as(&exact.whole(), &Fetched::default())?);
    }
    Ok(factors)
}
