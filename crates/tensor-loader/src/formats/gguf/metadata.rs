//! The keys and values of a header.

use gguf_format::{Header, Value as Typed};

use crate::catalog::Builder;
use crate::source::Bytes;
use crate::{Result, Value};

/// A longer list is made when it is first asked for. Copying a vocabulary takes ten times as long as all the
/// rest of opening a file.
const MOST_ITEMS_COPIED: usize = 256;

/// `header` was parsed from `bytes`.
pub(super) fn add(builder: &mut Builder, header: &Header<'_>, bytes: &Bytes) -> Result<()> {
    for &(key, value) in header.metadata() {
        let items = value.as_array().map_or(0, |array| array.total_len());
        builder.charge(0, items.saturating_mul(size_of::<Value>()))?;
        let long_list =
            value.as_array().filter(|_| items > MOST_ITEMS_COPIED).and_then(|array| array.bookmark());
        builder.under(key.to_string_lossy(), |builder| match long_list {
            Some(bookmark) => {
                let bytes = bytes.clone();
                // This fails only if the file is changed while it is mapped.
                builder.add_lazy_metadata(move || {
                    bookmark.array(&bytes).map_or(Value::None, |list| copy(list.into()))
                })
            }
            None => builder.add_metadata(copy(value)),
        })?;
    }
    Ok(())
}

fn copy(value: Typed<'_>) -> Value {
    match (value, value.as_integer()) {
        (_, Some(number)) => {
            i64::try_from(number).map_or_else(|_| Value::BigInt(number.to_string()), Value::Int)
        }
        (Typed::Bool(truth), _) => Value::Bool(truth),
        (Typed::String(text), _) => {
            text.to_str().map_or_else(|| Value::Bytes(text.as_bytes().into()), |text| Value::Str(text.into()))
        }
        (Typed::Array(items), _) => Value::List(items.iter().map(copy).collect()),
        _ => value.as_float().map_or(Value::None, Value::Float),
    }
}
