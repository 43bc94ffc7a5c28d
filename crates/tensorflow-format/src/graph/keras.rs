//! `keras_metadata.pb`, in which Keras 2 describes the layers of a SavedModel.

use std::ops::Range;

use protoview::{Reader, leading_fields};

use super::first_message;
use crate::{Input, Result};

/// Whether a file that starts with `head` is a `keras_metadata.pb`.
pub fn is_keras_metadata(head: &[u8]) -> bool {
    let mut fields = first_message(head, 1).into_iter().flat_map(leading_fields).flatten();
    fields.any(|(field, text)| matches!((field.number, text), (3, b"root")) || text.starts_with(b"_tf_keras"))
}

/// Where the JSON of each layer lies in a `keras_metadata.pb`.
///
/// # Errors
///
/// If the input fails or is cut off.
pub fn layer_settings(mut input: impl Input) -> Result<Vec<Range<u64>>> {
    let (mut reader, mut settings) = (Reader::new(&mut input), Vec::new());
    reader.fields(reader.whole(), |reader, layer| match layer.number {
        1 => reader.each(&layer, 5, |_, json| json.range().map(|json| settings.push(json))),
        _ => Ok(()),
    })?;
    Ok(settings)
}
