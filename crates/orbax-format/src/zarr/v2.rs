//! `.zarray`.

use serde_json::Value;

use super::fields::{lengths, separator};
use super::{Compression, Header, fill};
use crate::error::{bail, quoted};
use crate::{ElementType, Result};

/// A type string of NumPy, such as `<f4`, or a name of `ml_dtypes`.
fn element_type(text: &str) -> Option<ElementType> {
    let Some(code) = text.strip_prefix(['<', '>', '|']) else { return ElementType::named(text) };
    let (kind, size) = code.split_at_checked(1)?;
    let bits = 8 * u32::from(size.parse::<u8>().ok()?);
    let family = match kind {
        "b" if bits == 8 => return ElementType::named("bool"),
        "i" => "int",
        "u" => "uint",
        "f" => "float",
        "c" => "complex",
        _ => return None,
    };
    ElementType::named(&format!("{family}{bits}"))
}

pub(super) fn parse(json: &Value) -> Result<Header> {
    let (shape, chunk_shape) = (lengths(&json["shape"], "shape")?, lengths(&json["chunks"], "chunks")?);
    let Some((text, element)) = json["dtype"].as_str().and_then(|text| Some((text, element_type(text)?)))
    else {
        bail!(Unsupported, "the type {} is not supported", quoted(&json["dtype"].to_string()));
    };
    if json["order"] != "C" {
        bail!(Unsupported, "the order {} is not supported", quoted(&json["order"].to_string()));
    }
    if !json["filters"].is_null() && json["filters"].as_array().is_none_or(|filters| !filters.is_empty()) {
        bail!(Unsupported, "the filters {} are not supported", quoted(&json["filters"].to_string()));
    }
    let compression = match json.get("compressor") {
        None => bail!(Malformed, "it names no compressor"),
        Some(Value::Null) => Compression::None,
        Some(codec) => Compression::named(codec["id"].as_str().unwrap_or_default())?,
    };
    Ok(Header {
        shape,
        chunk_shape,
        element,
        is_big_endian: text.starts_with('>') && element.size() > 1,
        compression,
        sharding: None,
        fill: fill::parse(&json["fill_value"], element)?,
        has_key_prefix: false,
        separator: separator(&json["dimension_separator"], '.')?,
    })
}
