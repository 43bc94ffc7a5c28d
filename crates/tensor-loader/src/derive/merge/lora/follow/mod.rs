//! The folder follows the adapter: its class, its sizes, its ties and its tokenizer.

mod head;
mod side_files;
mod sizes;
mod ties;

pub(super) use self::head::{class, prefix};
pub(super) use self::side_files::side_files;
pub(super) use self::sizes::{labels, vocabulary};
pub(super) use self::ties::{join_ties, shared_changes, ties, unknown_tie};
use crate::catalog::{Config, Notes};
use crate::derive::config::Object;
use crate::hub::CONFIG;
use crate::{Notice, Result};

/// The setting at a path such as `text_config.vocab_size`. Null if the model has none.
fn setting(notes: &Notes, path: &str) -> Result<serde_json::Value> {
    let config = notes.files.get(CONFIG).map(|file| Config::read(CONFIG, file)).transpose()?;
    let all = config.as_ref().and_then(|config| config.require().ok());
    Ok(all.map(|all| path.split('.').fold(all, |value, key| &value[key]).clone()).unwrap_or_default())
}

/// `object` with the JSON text `value` at `path`, for an object inside `depth` others.
fn with_value(object: Option<&str>, path: &str, value: &str, depth: usize) -> Option<String> {
    let mut object = Object::parse(object.filter(|&text| text != "null").unwrap_or("{}"))?;
    match path.split_once('.') {
        Some((key, rest)) => object.set(key, &with_value(object.get(key), rest, value, depth + 1)?),
        None => object.set(path, value),
    };
    Some(object.text(depth))
}

/// Sets the setting at `path` to the JSON text `value`, and says why.
fn set(notes: &mut Notes, path: &str, value: &str, reason: &str) -> Result<()> {
    let has_changed = notes.edit_config(CONFIG, |config| match path.split_once('.') {
        Some((key, rest)) => {
            with_value(config.get(key), rest, value, 1).into_iter().for_each(|part| config.set(key, &part));
        }
        None => config.set(path, value),
    })?;
    notes.notices.extend(
        has_changed.then(|| Notice::new(format!("{CONFIG} gets {path} {value}, {reason}")).routine()),
    );
    Ok(())
}
