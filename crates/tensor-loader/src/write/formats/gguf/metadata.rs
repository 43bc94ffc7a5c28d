//! The keys of one file.

use std::borrow::Cow;

use foldhash::HashMap;
use gguf_format::{Array, Header, Split, Text, Value as Typed, Writer};

use super::typing;
use crate::error::error;
use crate::write::writer::Part;
use crate::{DType, Error, Result, Value};

/// Says what type most of the weights have.
pub(super) const FILE_TYPE: &str = "general.file_type";
const PLAIN_FILE_TYPES: [(DType, u32); 3] = [(DType::Float32, 0), (DType::Float16, 1), (DType::BFloat16, 32)];

pub(super) fn refusal(cause: gguf_format::Error) -> Error {
    error!(InvalidArgument, "{cause}")
}

/// `original` is the header of the source, which has the exact types of its metadata.
pub(super) fn add(writer: &mut Writer, part: &Part<'_>, original: Option<&Header<'_>>) -> Result<()> {
    let pairs = original.iter().flat_map(|header| header.metadata()).rev();
    let originals: HashMap<Cow<'_, str>, _> = pairs.map(|pair| (pair.0.to_string_lossy(), *pair)).collect();
    let was_whole = original.is_some_and(|header| matches!(header.split(), Ok(None)));
    for &(key, value) in part.metadata {
        let in_source = part.source.and_then(|source| source.metadata().get(key));
        let is_carried = in_source.is_some_and(|in_source| std::ptr::eq(in_source, value));
        if Split::KEYS.contains(&key) && !(is_carried && was_whole && part.shards.len() == 1) {
            continue;
        }
        let whole_key = part.source.map_or_else(|| key.into(), |source| source.catalog().whole_name(key));
        match originals.get(&*whole_key) {
            Some(&(_, typed)) if is_carried && key == FILE_TYPE => {
                writer.add_metadata(key, new_file_type(part).map_or(typed, Typed::U32)).map_err(refusal)?;
            }
            Some(&(stored_key, typed)) if is_carried => {
                let key = if whole_key == key { stored_key } else { Text::from(key) };
                writer.add_metadata(key, typed).map_err(refusal)?;
            }
            former => add_untyped(writer, key, value, former.map(|&(_, typed)| typed))?,
        }
    }
    if part.shards.len() > 1 {
        let split = Split::new(part.position, part.shards.len(), part.shards.iter().map(Vec::len).sum());
        let mut keys = split.map_err(refusal)?.metadata();
        keys.try_for_each(|(key, value)| writer.add_metadata(key, value)).map_err(refusal)?;
    }
    Ok(())
}

fn add_untyped(writer: &mut Writer, key: &str, value: &Value, former: Option<Typed<'_>>) -> Result<()> {
    let unfit =
        || error!(InvalidArgument, "the metadata {key:?} is lists of lists, which are only kept from GGUF");
    let added = match value {
        Value::List(items) => {
            let former = former.and_then(|former| Some(former.as_array()?.item_type()));
            let (item_type, items) = typing::of_items(items, former).ok_or_else(unfit)?;
            Array::new(item_type, &items).and_then(|array| writer.add_metadata(key, array))
        }
        _ => {
            let typed = typing::of_one(value, former.map(|former| former.value_type()));
            writer.add_metadata(key, typed.ok_or_else(unfit)?)
        }
    };
    added.map_err(refusal)
}

/// What the file type has become, if the weights were dequantized or cast.
fn new_file_type(part: &Part<'_>) -> Option<u32> {
    let tensors = || part.shards.iter().flatten();
    if tensors().any(|tensor| tensor.blocks().is_some()) {
        return None;
    }
    let largest = tensors().filter(|tensor| tensor.storage().is_none()).max_by_key(|tensor| tensor.len())?;
    PLAIN_FILE_TYPES.iter().find(|(dtype, _)| *dtype == largest.dtype()).map(|&(_, file_type)| file_type)
}
