//! The keys under `general`: what a model is called, how large it is, and how to sample from it.

use std::path::Path;

use serde_json::Value as Json;

use super::arrays::value_shape;
use super::keys::{self, Keys, NAME};
use super::settings::Object;
use crate::catalog::Map;
use crate::derive::layout::Arrays;
use crate::derive::types::GGUF_FILE_TYPE;
use crate::{Result, Value};

const TOP_K: (&str, &str) = ("general.sampling.top_k", "top_k");
/// Each key with its setting of generation.
const SAMPLING: [(&str, &str); 3] = [
    ("general.sampling.top_p", "top_p"),
    ("general.sampling.min_p", "min_p"),
    ("general.sampling.temp", "temperature"),
];
/// As that of a file.
const LONGEST_NAME: usize = 255;
/// The layout of ggml's blocks.
const QUANTIZATION_VERSION: usize = 2;

/// That of the folder, unless it is a commit's in the cache of the Hub.
pub(super) fn name(config: &Json, folder: Option<&Path>, otherwise: &str) -> String {
    let is_commit = |name: &str| name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let paths = folder.into_iter().chain(config["_name_or_path"].as_str().map(Path::new));
    let mut names = paths.filter_map(|path| path.file_name()?.to_str());
    names.find(|name| !is_commit(name) && name.len() <= LONGEST_NAME).unwrap_or(otherwise).to_owned()
}

pub(super) fn write(name: &str, tensors: &Arrays, generation: &Json, keys: &mut Keys) -> Result<()> {
    keys.set("general.type", keys::text("model"));
    keys.set(NAME, keys::text(name));
    keys.set("general.size_label", keys::text(&size_label(tensors)));
    // The type is set once the model has its tensors. The name of a mixture is lost, and llama.cpp then guesses it.
    if tensors.values().all(|array| array.own_quantization().is_none()) {
        keys.set(GGUF_FILE_TYPE, keys::count(0));
    }
    keys.set("general.quantization_version", keys::count(QUANTIZATION_VERSION));
    if let Some(top_k) = generation[TOP_K.1].as_i64().and_then(|number| number.try_into().ok()) {
        keys.set_signed(TOP_K.0, top_k)?;
    }
    for (key, setting) in SAMPLING {
        generation[setting].as_f64().into_iter().for_each(|number| keys.set(key, keys::real(number)));
    }
    Ok(())
}

/// The settings of generation.
pub(super) fn read_sampling(metadata: &Map<Value>) -> Object {
    let stated = |(key, setting): (&str, &str)| Some((setting.to_owned(), keys::as_json(metadata.get(key)?)));
    let mut settings: Object = SAMPLING.into_iter().chain([TOP_K]).filter_map(stated).collect();
    // transformers refuses to save the others without it.
    if !settings.is_empty() {
        let is_greedy = settings.get("temperature").is_some_and(|temperature| *temperature == 0.0);
        settings.retain(|_, _| !is_greedy);
        settings.insert("do_sample".into(), (!is_greedy).into());
    }
    settings
}

/// Such as `135M`, or `8x7.2B` for a mixture, where it counts one expert.
fn size_label(tensors: &Arrays) -> String {
    let (mut count, mut experts) = (0.0, String::new());
    for shape in tensors.values().map(value_shape) {
        if let [number, _, _] = shape {
            experts = format!("{number}x");
        }
        count += shape.iter().rev().take(2).map(|&len| len as f64).product::<f64>();
    }
    let units = [(1e12, 'T'), (1e9, 'B'), (1e6, 'M')];
    let (unit, letter) = units.into_iter().find(|&(unit, _)| count > unit).unwrap_or((1e3, 'K'));
    let decimals = [9.5, 0.5].iter().filter(|&&bound| count / unit < bound).count();
    format!("{experts}{:.decimals$}{letter}", count / unit)
}
