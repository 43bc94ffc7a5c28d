//! Fields that both versions spell alike.

use serde_json::Value;

use crate::Result;
use crate::error::{bail, quoted};

/// TensorStore's own bound is 32.
const MAX_RANK: usize = 64;

pub(super) fn lengths(json: &Value, what: &str) -> Result<Vec<u64>> {
    let list = json.as_array().filter(|list| list.len() <= MAX_RANK);
    match list.and_then(|list| list.iter().map(Value::as_u64).collect()) {
        Some(lengths) => Ok(lengths),
        None => bail!(Malformed, "{what} is no list of lengths"),
    }
}

pub(super) fn separator(json: &Value, default: char) -> Result<char> {
    match json.as_str() {
        None if json.is_null() => Ok(default),
        Some(".") => Ok('.'),
        Some("/") => Ok('/'),
        _ => bail!(Malformed, "{} separates no keys", quoted(&json.to_string())),
    }
}
