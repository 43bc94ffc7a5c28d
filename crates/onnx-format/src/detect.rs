//! A model has no signature, so it is told by the fields with which it starts.

use protoview::{Value, leading_fields};

/// Whether a file that starts with `head` is a model, as every known writer lays it out: first `ir_version`.
/// A thousand bytes are enough.
pub fn is_model(head: &[u8]) -> bool {
    matches!(head, [0x08, 1..64, ..]) && starts_model(head, true)
}

/// As [`is_model`], for fields in any order. Noise passes this more often.
pub fn may_be_model(head: &[u8]) -> bool {
    starts_model(head, false)
}

/// `trusts_text` accepts a head that ends within a long description, before the graph.
fn starts_model(head: &[u8], trusts_text: bool) -> bool {
    let mut has_text = false;
    for field in leading_fields(head) {
        let Some((field, contents)) = field else { return false };
        match (field.number, field.value) {
            (7, Value::Bytes(_)) => return starts_graph(contents),
            (2..=4 | 6, Value::Bytes(_)) if is_text(contents) => has_text |= contents.len() >= 4,
            (1 | 5, Value::Varint(_)) | (8 | 14 | 20 | 25 | 26, Value::Bytes(_)) | (27.., _) => {}
            _ => return false,
        }
    }
    has_text && trusts_text
}

fn is_text(bytes: &[u8]) -> bool {
    let is_utf8 = str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true);
    // The meta graph of a SavedModel is field 2 as well, and starts with a line feed.
    is_utf8 && bytes.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace())
}

fn starts_graph(contents: &[u8]) -> bool {
    let mut fields = leading_fields(contents);
    let is_known = |number, value| matches!((number, value), (1 | 2 | 5 | 10..=16, Value::Bytes(_)));
    matches!(fields.next(), Some(Some((first, _))) if is_known(first.number, first.value.clone()))
        && fields.all(|field| field.is_some())
}
