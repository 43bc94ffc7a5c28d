//! Finds the quantization settings of a model folder.

use std::collections::BTreeMap;

use serde_json::Value;

use super::codes::may_be_codes;
use super::json::{is_set, members, quoted};
use crate::catalog::{Catalog, Config};
use crate::error::{bail, error};
use crate::hub::{self, CONFIG, PARAMS, keys};
use crate::{ErrorKind, Result};

/// Where older folders keep their settings: the file, the part of it, and the method that it implies.
const SIDE_FILES: &[(&str, &str, &str)] = &[
    (hub::GPTQ_CONFIG, "", "gptq"),
    (hub::AWQ_CONFIG, "", "awq"),
    (hub::MODELOPT_CONFIG, "/quantization", "modelopt"),
];

pub(super) const WITHOUT_SETTINGS: &str =
    "no settings say how it is quantized (open a folder with its config.json)";

/// What a model says about its quantization. Both are empty if it says nothing.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) method: String,
    pub(super) json: Value,
    /// Whether the model is loaded in `bfloat16`.
    pub(super) is_bfloat16: bool,
}

impl Settings {
    /// By the start of the names that they apply to: nothing, or the folder of a pipeline's component.
    pub(super) fn of(catalog: &Catalog) -> Result<BTreeMap<String, Self>> {
        if let Some(settings) = Self::read(catalog, "")? {
            return Ok([(String::new(), settings)].into());
        }
        // A pipeline lists the files of a component as it does its tensors, such as `unet.config.json`.
        let files = || [CONFIG, PARAMS].into_iter().chain(SIDE_FILES.iter().map(|(file, ..)| *file));
        let names = catalog.notes.files.iter().map(|(name, _)| name);
        let starts = names.flat_map(|name| files().filter_map(move |file| name.strip_suffix(file)));
        let folders: BTreeMap<&str, &str> =
            starts.filter_map(|start| Some((start.strip_suffix(['/', '.'])?, start))).collect();
        let table = &catalog.table;
        let components = (0..table.entries.len() as u32).map(|position| component_of(table.name(position)));
        let mut scopes: BTreeMap<&str, &str> =
            components.filter_map(|component| Some((component, *folders.get(component)?))).collect();
        // An archive of a model's folder has all files one level down.
        if let Some(&outermost) = folders.values().next().filter(|start| start.ends_with('/'))
            && scopes.is_empty()
            && folders.values().all(|start| start.starts_with(outermost))
        {
            scopes.insert("", outermost);
        }
        let read = |(scope, folder): (&str, &str)| {
            let settings = Self::read(catalog, folder).transpose()?;
            Some(settings.map(|settings| (scope.to_owned(), settings)))
        };
        scopes.into_iter().filter_map(read).collect()
    }

    fn read(catalog: &Catalog, folder: &str) -> Result<Option<Self>> {
        let read = |file: &str| -> Result<Value> {
            let name = [folder, file].concat();
            let Some(file) = catalog.notes.files.get(&name) else { return Ok(Value::Null) };
            match Config::read(&name, file)?.require() {
                // A model of plain floats has no need of the settings that were lost.
                Err(_) if !catalog.tensors().any(|tensor| may_be_codes(&tensor)) => Ok(Value::Null),
                json => json.cloned(),
            }
        };
        // For files that the model can do without.
        let read_if_sound = |file: &str| match read(file) {
            Err(error) if error.kind() != ErrorKind::Io => Ok(Value::Null),
            json => json,
        };
        let config = read(CONFIG)?;
        let is_bfloat16 = keys::DTYPES.iter().any(|key| config[key] == "bfloat16");
        // MLX names no method, and may keep the section of the model that it was converted from.
        if config[keys::MLX_QUANTIZATION].get("bits").is_some() {
            return Ok(Some(Self {
                method: "mlx".into(),
                json: config[keys::MLX_QUANTIZATION].clone(),
                is_bfloat16,
            }));
        }
        let is_filled = |json: &&Value| json.as_object().is_some_and(|object| !object.is_empty());
        let section = [
            &config[keys::QUANTIZATION],
            &config[keys::TEXT_CONFIG][keys::QUANTIZATION],
            &config[keys::COMPRESSION],
        ]
        .into_iter()
        .chain(members(&config).map(|(_, part)| &part[keys::QUANTIZATION]))
        .find(is_filled);
        if let Some(json) = section {
            let is_bitsandbytes = ["load_in_4bit", "load_in_8bit"].iter().any(|key| json[key] == true);
            if let Some(method) = json["quant_method"].as_str().or(is_bitsandbytes.then_some("bitsandbytes"))
            {
                let mut settings = Self { method: method.to_lowercase(), json: json.clone(), is_bfloat16 };
                // The producer reads its own file first, so a setting counts that stands only there.
                for (file, part, implied) in SIDE_FILES {
                    let own = read_if_sound(file)?;
                    let complete = |own| settings.complete(own, implied).map_err(|error| error.at(file));
                    own.pointer(part).into_iter().try_for_each(complete)?;
                }
                return Ok(Some(settings));
            }
        }
        for (file, part, implied) in SIDE_FILES {
            if let Some(json) = read(file)?.pointer(part).filter(is_filled) {
                let method = json["quant_method"].as_str().unwrap_or(implied).to_lowercase();
                return Ok(Some(Self { method, json: json.clone(), is_bfloat16 }));
            }
        }
        let params = read_if_sound(PARAMS)?;
        for json in [&params[keys::QUANTIZATION], &params[keys::MLX_QUANTIZATION]] {
            if let Some(method) = json["quant_method"].as_str().or(json.get("qformat_weight").map(|_| "fp8"))
            {
                return Ok(Some(Self { method: method.to_lowercase(), json: json.clone(), is_bfloat16 }));
            }
        }
        let is_named = is_filled(&&config[keys::MLX_QUANTIZATION]);
        if section.is_some() || (is_named && catalog.tensors().any(|tensor| may_be_codes(&tensor))) {
            bail!(
                Unsupported,
                "the quantization settings in {:?} name no quant_method",
                [folder, CONFIG].concat()
            );
        }
        Ok(None)
    }

    /// Adds what it lacks of `other`, if that is of the same method.
    fn complete(&mut self, other: &Value, implied: &str) -> Result<()> {
        if other["quant_method"].as_str().unwrap_or(implied).eq_ignore_ascii_case(&self.method) {
            // No shape shows which of two formats holds.
            let keys = ["version", "checkpoint_format", "format", "quant_algo"];
            if let [Some(ours), Some(theirs)] = [&self.json, other].map(|json| first_of(json, &keys).as_str())
                && !ours.eq_ignore_ascii_case(theirs)
            {
                bail!(Malformed, "it has the format {theirs:?}, where {CONFIG} has {ours:?}");
            }
            for (key, value) in members(other).filter(|(_, value)| is_set(value)) {
                if self.json[key].is_null() {
                    self.json[key] = value.clone();
                }
            }
        }
        Ok(())
    }
}

/// The component of a pipeline that a tensor of this name would belong to.
pub(super) fn component_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(first, _)| first)
}

/// The first of `keys` that is set. Producers have renamed many settings.
pub(super) fn first_of<'j>(json: &'j Value, keys: &[&str]) -> &'j Value {
    keys.iter().map(|key| &json[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}

/// A setting that must be a positive integer.
pub(super) fn positive(value: &Value, what: &str) -> Result<usize> {
    let number = value.as_u64().and_then(|number| usize::try_from(number).ok()).filter(|&number| number > 0);
    number.ok_or_else(|| {
        error!(Malformed, "the setting {what} must be a positive integer, not {}", quoted(value))
    })
}

/// As [`positive`], where -1 means all inputs.
pub(super) fn group_size(value: &Value) -> Result<usize> {
    if *value == -1 { Ok(crate::view::WHOLE) } else { positive(value, "group_size") }
}

/// A setting that is a height and a width.
pub(super) fn block(value: &Value, what: &str) -> Result<[usize; 2]> {
    match value.as_array().map(Vec::as_slice) {
        Some([height, width]) => Ok([positive(height, what)?, positive(width, what)?]),
        _ => bail!(Malformed, "the setting {what} must be two integers, not {}", quoted(value)),
    }
}

/// Refuses a setting that is present, but in no letter case one of `known`.
pub(super) fn require_known(json: &Value, key: &str, known: &[&str]) -> Result<()> {
    let value = &json[key];
    let is_known = |text: &str| known.iter().any(|known| known.eq_ignore_ascii_case(text));
    if value.is_null() || value.as_str().is_some_and(is_known) {
        return Ok(());
    }
    bail!(Unsupported, "the {key} {} is not supported, only {}", quoted(value), known.join(", "))
}
