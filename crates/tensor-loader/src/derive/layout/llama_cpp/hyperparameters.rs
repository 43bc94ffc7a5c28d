//! The settings that a family's rows map to keys one by one, in both directions.

use model_layouts::llama_cpp::{Family, KeyKind};

use super::config::{Config, HEAD_SIZE, HEADS, KEY_HEADS, WIDTH, object};
use super::keys::{self, Keys};
use super::settings::{Object, Settings};
use crate::Result;

/// `rotary` is how much of a head is rotated.
pub(super) fn write(config: &Config, rotary: usize, keys: &mut Keys) -> Result<()> {
    let settings = &config.settings;
    for (name, only) in object(config.family.fixed) {
        settings.require(&name, &only)?;
    }
    for rule in config.family.keys() {
        let value = match rule.kind {
            KeyKind::Count => settings.count(rule.setting)?.map(keys::count),
            KeyKind::CountOrZero => Some(keys::count(settings.count(rule.setting)?.unwrap_or(0))),
            KeyKind::Real => settings.real(rule.setting)?.map(keys::real),
            KeyKind::HeadSize => Some(keys::count(config.head_size)),
            KeyKind::RotarySize => Some(keys::count(rotary)),
        };
        match value {
            Some(value) => keys.set_own(rule.key, value),
            None if rule.is_optional => {}
            None => return Err(settings.refusal(rule.setting, "llama.cpp needs a number")),
        }
    }
    Ok(())
}

/// Adds to what `config` has already.
pub(super) fn read(family: &Family, keys: &Settings, config: &mut Object) -> Result<()> {
    let is_zero = |key| keys.get(key).is_some_and(|value| value.as_f64() == Some(0.0));
    for rule in family.keys().filter(|rule| rule.kind != KeyKind::RotarySize) {
        let value = match rule.kind {
            _ if is_zero(rule.key) => None,
            KeyKind::Real => keys.real(rule.key)?.map(Into::into),
            _ => keys.count(rule.key)?.map(Into::into),
        };
        match (value, config.get(rule.setting)) {
            (Some(value), Some(earlier)) if value != *earlier => {
                return Err(keys.refusal(rule.key, format_args!("{} is {earlier}", rule.setting)));
            }
            (Some(value), _) => drop(config.insert(rule.setting.into(), value)),
            (None, Some(_)) => {}
            (None, None) if rule.setting == HEAD_SIZE => {}
            (None, None) if rule.is_optional || rule.kind == KeyKind::CountOrZero => {
                config.insert(rule.setting.into(), serde_json::Value::Null);
            }
            (None, None) => return Err(keys.refusal(rule.key, "is needed")),
        }
    }
    // What llama.cpp assumes is not what transformers would.
    let [width, heads] =
        [WIDTH, HEADS].map(|name| config.get(name).and_then(|value| value.as_u64()).unwrap_or(1));
    if config.get(KEY_HEADS).is_none_or(|heads| heads.is_null()) {
        config.insert(KEY_HEADS.into(), heads.into());
    }
    let (defaults, fixed) = (object(family.defaults), object(family.fixed));
    if defaults.contains_key(HEAD_SIZE) {
        config.entry(HEAD_SIZE).or_insert((width / heads).into());
    }
    // The activation is worth stating. Of the rest, only what transformers would take to be different.
    config.extend(fixed.into_iter().filter(|(name, only)| only.is_string() || defaults.contains_key(name)));
    Ok(())
}
