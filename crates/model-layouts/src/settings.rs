//! The few values of `config.json` that a layout depends on.

use crate::pattern::joined;
use crate::table::{ModelType, first_word};

/// A value of `config.json`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// `true` or `false`.
    Flag(bool),
    /// A whole number.
    Number(usize),
    /// A string.
    Text(String),
    /// An object, such as `text_config`.
    Group,
}

/// The settings of one model, which may lie within another.
pub(crate) struct Settings<'s> {
    pub(crate) get: &'s dyn Fn(&str) -> Option<Setting>,
    pub(crate) model_type: ModelType,
    /// Where they are in the file, such as `text_config`.
    pub(crate) path: String,
}

impl Settings<'_> {
    pub(crate) fn path_of(&self, key: &str) -> String {
        joined(&self.path, key)
    }

    /// Where the file has this setting, or would have it. Older files have no group for their text model.
    pub(crate) fn place_of(&self, key: &str) -> String {
        let get = |key| (self.get)(&self.path_of(key));
        let flat = key
            .strip_prefix("text_config.")
            .filter(|flat| get("text_config").is_none() && get(flat).is_some());
        self.path_of(flat.unwrap_or(key))
    }

    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        if let Setting::Flag(flag) = (self.get)(&self.path_of(key))? { Some(flag) } else { None }
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        if let Setting::Text(text) = (self.get)(&self.path_of(key))? { Some(text) } else { None }
    }

    /// A file leaves out what is the default.
    pub(crate) fn number(&self, key: &str) -> Option<usize> {
        if let Some(Setting::Number(number)) = (self.get)(&self.place_of(key)) {
            return Some(number);
        }
        let mut defaults =
            self.model_type.rows().filter(|row| row.0 == "default").map(|row| first_word(row.1));
        defaults.find(|(its, _)| *its == key)?.1.parse().ok()
    }

    /// Of factors with `*` between them, each a number or a key.
    pub(crate) fn product(&self, factors: &str) -> Option<usize> {
        factors.split('*').try_fold(1usize, |product, factor| {
            product.checked_mul(factor.parse().ok().or_else(|| self.number(factor))?)
        })
    }
}
