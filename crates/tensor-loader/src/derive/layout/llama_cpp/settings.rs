//! Named values of which each must be read, or be known to be harmless.

use std::cell::RefCell;

use foldhash::HashSet;
use serde_json::{Map, Value};

use crate::error::{bail, error};
use crate::{Error, Notice, Result};

pub(super) type Object = Map<String, Value>;

pub(super) struct Settings {
    values: Object,
    /// What a message puts before each name.
    prefix: String,
    read: RefCell<HashSet<String>>,
}

impl Settings {
    pub(super) fn new(values: Object, prefix: impl Into<String>) -> Self {
        Self { values, prefix: prefix.into(), read: RefCell::default() }
    }

    /// Null counts as absent.
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.read.borrow_mut().insert(name.to_owned());
        self.values.get(name).filter(|value| !value.is_null())
    }

    /// Says that the setting has a value that will not do, and why.
    pub(super) fn refusal(&self, name: &str, reason: impl std::fmt::Display) -> Error {
        let value = self.values.get(name).map_or_else(|| "absent".into(), brief);
        error!(Unsupported, "the setting {:?} is {value}, but {reason}", [&self.prefix, name].concat())
    }

    fn typed<'s, T>(
        &'s self,
        name: &str,
        kind: &str,
        convert: impl FnOnce(&'s Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || self.refusal(name, format_args!("must be {kind}"));
        self.get(name).map(|value| convert(value).ok_or_else(wrong)).transpose()
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<usize>> {
        let is_count = |number: &f64| number.fract() == 0.0 && (1.0..=f64::from(i32::MAX)).contains(number);
        self.typed(name, "a positive whole number", |value| Some(value.as_f64().filter(is_count)? as usize))
    }

    pub(super) fn real(&self, name: &str) -> Result<Option<f64>> {
        self.typed(name, "a positive number", positive)
    }

    pub(super) fn reals(&self, name: &str) -> Result<Option<Vec<f64>>> {
        self.typed(name, "a list of positive numbers", |list| list.as_array()?.iter().map(positive).collect())
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "true or false", Value::as_bool)
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&str>> {
        self.typed(name, "a string", Value::as_str)
    }

    pub(super) fn group(&self, name: &str) -> Result<Option<Self>> {
        let prefix = format!("{}{name}.", self.prefix);
        self.typed(name, "an object", |value| Some(Self::new(value.as_object()?.clone(), prefix)))
    }

    /// What one of the other methods gives, which must be there.
    pub(super) fn needed<T>(&self, name: &str, read: fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, name)?.ok_or_else(|| self.refusal(name, "is needed"))
    }

    /// Refuses any value but the one that llama.cpp has built in.
    pub(super) fn require(&self, name: &str, only: &Value) -> Result<()> {
        let is_same = |value: &Value| value == only || value.is_number() && value.as_f64() == only.as_f64();
        match self.get(name) {
            Some(value) if !is_same(value) => {
                Err(self.refusal(name, format_args!("llama.cpp knows only {only}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_unread(&self, is_harmless: impl Fn(&str) -> bool) -> Result<()> {
        let read = self.read.borrow();
        let unread = self.values.iter().filter(|(name, value)| !value.is_null() && !read.contains(*name));
        let unknown = unread.map(|(name, _)| name).filter(|name| !is_harmless(name));
        let names = unknown.map(|name| [&self.prefix, name.as_str()].concat());
        match Notice::about("settings that are not known, and may change what the model computes", names) {
            Some(list) => bail!(Unsupported, "{list}"),
            None => Ok(()),
        }
    }
}

fn positive(value: &Value) -> Option<f64> {
    value.as_f64().filter(|&number| number > 0.0 && (number as f32).is_finite())
}

/// A value as a message quotes it.
pub(super) fn brief(value: &Value) -> String {
    let mut text = value.to_string();
    if let Some((end, _)) = text.char_indices().nth(300) {
        text.replace_range(end.., "…");
    }
    text
}
