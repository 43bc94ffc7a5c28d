//! Attributes and datasets of text, as metadata.

use hdf5_format::Values;

use super::skip_unread;
use crate::Result;
use crate::catalog::{Builder, Value};
use crate::context::Finding;

/// An array becomes a flat list. Without a `shape` there is no value.
pub(super) fn add(builder: &mut Builder, values: &Values, shape: Option<&[u64]>) -> Result<()> {
    let is_scalar = shape.is_some_and(<[u64]>::is_empty);
    let integer =
        |&value: &i128| value.try_into().map_or_else(|_| Value::BigInt(value.to_string()), Value::Int);
    let text = |bytes: &Vec<u8>| match str::from_utf8(bytes) {
        Err(_) if is_scalar => Value::Bytes(bytes.clone()),
        _ => Value::Str(String::from_utf8_lossy(bytes).into_owned()),
    };
    let mut items: Vec<_> = match values {
        Values::Bools(values) => values.iter().copied().map(Value::Bool).collect(),
        Values::Integers(values) => values.iter().map(integer).collect(),
        Values::Floats(values) => values.iter().copied().map(Value::Float).collect(),
        Values::Texts(values) => values.iter().map(text).collect(),
        Values::Unreadable(reason) => return skip_unread(builder, reason),
        _ => return skip_unread(builder, "its values are of an unknown kind"),
    };
    builder.charge(items.len(), items.iter().map(Value::text_len).sum())?;
    if let Values::Texts(texts) = values {
        // Keras 2 keeps its configuration in an attribute, and PyTables its pickles.
        for text in texts.iter().filter(|text| text.contains(&b'}') || text.contains(&b'.')) {
            builder
                .context
                .note(|| Finding::Text(builder.path.text().chars().take(200).collect(), text.clone()));
        }
    }
    builder.add_metadata(match shape {
        None => Value::None,
        Some([]) if items.len() == 1 => items.remove(0),
        Some(_) => Value::List(items),
    })
}
