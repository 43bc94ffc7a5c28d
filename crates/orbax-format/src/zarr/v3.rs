//! `zarr.json`.

use serde_json::Value;

use super::fields::{lengths, separator};
use super::{Compression, Header, Sharding, fill};
use crate::error::{bail, quoted};
use crate::{ElementType, Result};

/// An extension is `{"name", "configuration"}`, or just its name.
fn name(extension: &Value) -> &str {
    extension.as_str().or(extension["name"].as_str()).unwrap_or_default()
}

fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn refuse<T>(codecs: &[Value]) -> Result<T> {
    let names: Vec<_> = codecs.iter().map(name).collect();
    bail!(Unsupported, "the codecs {} are not supported", quoted(&names.join(", ")))
}

fn is_big_endian(bytes: &Value) -> bool {
    bytes["configuration"]["endian"] == "big"
}

/// The byte order, and the compression.
fn chunk_codecs(codecs: &[Value]) -> Result<(bool, Compression)> {
    match codecs {
        [bytes] if name(bytes) == "bytes" => Ok((is_big_endian(bytes), Compression::None)),
        [bytes, codec] if name(bytes) == "bytes" => {
            Ok((is_big_endian(bytes), Compression::named(name(codec))?))
        }
        _ => refuse(codecs),
    }
}

fn sharding(settings: &Value, shard_shape: &[u64]) -> Result<Sharding> {
    let codecs = list(&settings["index_codecs"]);
    let has_checksum = match codecs.iter().map(name).collect::<Vec<_>>()[..] {
        ["bytes"] if !is_big_endian(&codecs[0]) => false,
        ["bytes", "crc32c"] if !is_big_endian(&codecs[0]) => true,
        _ => return refuse(codecs),
    };
    let chunk_shape = lengths(&settings["chunk_shape"], "the inner chunk_shape")?;
    Sharding::new(shard_shape, chunk_shape, has_checksum, settings["index_location"] == "start")
}

pub(super) fn parse(json: &Value) -> Result<Header> {
    let (grid, keys) = (&json["chunk_grid"], &json["chunk_key_encoding"]);
    let shape = lengths(&json["shape"], "shape")?;
    if name(grid) != "regular" || !list(&json["storage_transformers"]).is_empty() {
        bail!(Unsupported, "only a regular grid of chunks without storage transformers is supported");
    }
    let chunk_shape = lengths(&grid["configuration"]["chunk_shape"], "chunk_shape")?;
    let Some(element) = ElementType::named(name(&json["data_type"])) else {
        bail!(Unsupported, "the type {} is not supported", quoted(name(&json["data_type"])));
    };
    let (sharding, codecs) = match list(&json["codecs"]) {
        [only] if name(only) == "sharding_indexed" => {
            (Some(sharding(&only["configuration"], &chunk_shape)?), list(&only["configuration"]["codecs"]))
        }
        codecs => (None, codecs),
    };
    let (is_big_endian, compression) = chunk_codecs(codecs)?;
    let (has_key_prefix, default_separator) = match name(keys) {
        "default" => (true, '/'),
        "v2" => (false, '.'),
        other => bail!(Unsupported, "the key encoding {} is not supported", quoted(other)),
    };
    Ok(Header {
        shape,
        chunk_shape,
        element,
        is_big_endian: is_big_endian && element.size() > 1,
        compression,
        sharding,
        fill: fill::parse(&json["fill_value"], element)?,
        has_key_prefix,
        separator: separator(&keys["configuration"]["separator"], default_separator)?,
    })
}
