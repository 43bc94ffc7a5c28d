//! Finds a folder's chat templates.

use serde_json::Value;

use crate::catalog::Catalog;
use crate::derive::layout::llama_cpp::files;
use crate::error::error;
use crate::hub::TEMPLATES;
use crate::hub::tokenizer::{CHAT_TEMPLATE, CHAT_TEMPLATE_JSON};
use crate::{Result, SideFile};

pub(super) const DEFAULT: &str = "default";
const SETTING: &str = "chat_template";

/// The name of the template in this side file, if it is one of the further ones.
pub(in crate::derive::layout::llama_cpp) fn template_name(file: &str) -> Option<&str> {
    file.strip_prefix(TEMPLATES)?.strip_prefix('/')?.strip_suffix(".jinja")
}

/// As it may stand in a key, or in the name of a file.
pub(super) fn plain_name(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// Each with its name. Files come before the tokenizer's `settings`, as in transformers.
pub(super) fn of_folder(catalog: &Catalog, settings: &Value) -> Result<Vec<(String, String)>> {
    let read = |(name, file): (&str, &SideFile)| {
        let template = if name == CHAT_TEMPLATE { DEFAULT } else { template_name(name)? };
        let text = |bytes| String::from_utf8(bytes).map_err(|_| error!(Malformed, "{name:?} is not UTF-8"));
        Some(file.read().and_then(text).map(|text| (plain_name(template), text)))
    };
    let in_files = catalog.notes.files.iter().filter_map(read).collect::<Result<Vec<_>>>()?;
    if !in_files.is_empty() {
        return Ok(in_files);
    }
    let stated = match &settings[SETTING] {
        Value::Null => files::json(catalog, CHAT_TEMPLATE_JSON)?[SETTING].clone(),
        stated => stated.clone(),
    };
    let named =
        |entry: &Value| Some((plain_name(entry["name"].as_str()?), entry["template"].as_str()?.into()));
    let templates = match stated {
        Value::Null => Some(Vec::new()),
        Value::String(text) => Some(vec![(DEFAULT.to_owned(), text)]),
        Value::Array(entries) => entries.iter().map(named).collect(),
        _ => None,
    };
    templates.ok_or_else(|| error!(Malformed, "the {SETTING} is neither a text nor a list of named ones"))
}

/// Puts them where every version of transformers finds them.
pub(super) fn add_to(settings: &mut Value, templates: &[(String, String)]) {
    let named = |(name, text): &(String, String)| serde_json::json!({"name": name, "template": text});
    match templates {
        [] => {}
        [(name, text)] if name == DEFAULT => settings[SETTING] = text.as_str().into(),
        _ => settings[SETTING] = templates.iter().map(named).collect(),
    }
}
