//! A file of diffusers: PEFT's names or its older ones behind a component's, and PEFT's settings as JSON in the
//! header, with the same prefix. A file without settings is a [`bare`](super::bare) one.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::Source;
use super::older_names::in_peft;
use super::peft::Reader;
use crate::Result;
use crate::catalog::parse_json;
use crate::derive::merge::lora::adapter::Adapter;
use crate::derive::merge::lora::settings::Settings;
use crate::error::bail;

/// Some trainers that build on diffusers use the second.
const KEYS: [&str; 2] = ["__metadata__.lora_adapter_metadata", "__metadata__.lora_config"];
/// The settings of each are looked for in all of the text.
const MAX_COMPONENTS: usize = 16;

fn text<'s>(source: &Source<'s>) -> Option<&'s str> {
    KEYS.iter().find_map(|key| source.catalog.notes.metadata.get(key)?.as_str())
}

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    text(source).is_some() && !super::peft::recognizes(source)
}

/// The first key of a name with its dot, or nothing if it has only one.
fn component(name: &str) -> &str {
    name.find('.').map_or("", |dot| &name[..=dot])
}

fn settings_by_component(source: &Source<'_>) -> Result<BTreeMap<String, Rc<Settings>>> {
    let text = text(source).unwrap_or_default().as_bytes();
    let Value::Object(all) = parse_json(text)? else { bail!(Malformed, "it is no JSON object") };
    let mut components = BTreeMap::<String, Map<_, _>>::new();
    for (key, value) in all {
        let prefix = component(&key);
        components.entry(prefix.to_owned()).or_default().insert(key[prefix.len()..].to_owned(), value);
    }
    if components.len() > MAX_COMPONENTS {
        bail!(Unsupported, "it has settings for more than {MAX_COMPONENTS} components");
    }
    let read = |(prefix, settings): (String, Map<_, _>)| {
        let settings = Settings::new(&settings.into(), text, &prefix, source.vouched)?;
        Ok((prefix, Rc::new(settings)))
    };
    components.into_iter().map(read).collect()
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    let settings = settings_by_component(source).map_err(|error| error.at("the settings in its header"))?;
    let mut reader = Reader::default();
    source.for_each(|name, view| {
        let name = &*in_peft(name);
        // A model that saves its own adapter writes no prefix, and a component without settings is not scaled.
        match settings.get_key_value(component(name)).or_else(|| settings.get_key_value("")) {
            Some((prefix, settings)) => reader.add(name, view, Some(settings), prefix),
            None => reader.add(name, view, None, ""),
        }
    })?;
    Ok(reader.adapter)
}
