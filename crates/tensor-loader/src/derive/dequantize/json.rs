//! Looking at settings, whose values may be of any type.

use serde_json::Value;

pub(super) use crate::derive::setting::is_set;

/// The keys and values of an object. Anything else has none.
pub(super) fn members(json: &Value) -> impl Iterator<Item = (&String, &Value)> {
    json.as_object().into_iter().flatten()
}

/// Enough of a setting to recognize it in a message.
pub(super) fn quoted(value: &Value) -> String {
    value.to_string().chars().take(80).collect()
}
