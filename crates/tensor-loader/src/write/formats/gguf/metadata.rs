//! The keys of one file.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use gguf_format::{Array, Header, Split, Text, Value as Typed, Writer};

use super::typing;
use crate::derive::true_shapes;
use crate::derive::types::GGUF_FILE_TYPE;
use crate::error::error;
use crate::write::writer::FileContents;
use crate::{Error, Result, Value};

pub(super) fn refusal(cause: gguf_format::Error) -> Error {
    error!(InvalidArgument, "{cause}")
}

/// `original` is the header of the source, which has the exact types of its metadata.
pub(super) fn add(writer: &mut Writer, file: &FileContents<'_>, original: Option<&Header<'_>>) -> Result<()> {
    let pairs = original.iter().flat_map(|header| header.metadata()).rev();
    let originals: HashMap<Cow<'_, str>, _> = pairs.map(|pair| (pair.0.to_string_lossy(), *pair)).collect();
    let was_whole = original.is_some_and(|header| matches!(header.split(), Ok(None)));
    for (position, (key, value)) in file.metadata().enumerate() {
        let is_carried = position < file.carried.len();
        if Split::KEYS.contains(&key) && !(is_carried && was_whole && file.shards.len() == 1) {
            continue;
        }
        let whole_key = file.model.catalog().whole_name(key);
        match originals.get(&*whole_key) {
            // Steps can change the file type, so its stored value may be stale.
            Some(&(stored_key, typed)) if is_carried && key != GGUF_FILE_TYPE => {
                let key = if whole_key == key { stored_key } else { Text::from(key) };
                writer.add_metadata(key, typed).map_err(refusal)?;
            }
            former => add_untyped(writer, key, value, former.map(|&(_, typed)| typed))?,
        }
    }
    if file.position == 0 {
        add_true_shapes(writer, file)?;
    }
    if file.shards.len() > 1 {
        let split = Split::new(file.position, file.shards.len(), file.shards.iter().map(Vec::len).sum());
        let mut keys = split.map_err(refusal)?.metadata();
        keys.try_for_each(|(key, value)| writer.add_metadata(key, value)).map_err(refusal)?;
    }
    Ok(())
}

/// Blocks may have left their metadata behind.
fn add_true_shapes(writer: &mut Writer, file: &FileContents<'_>) -> Result<()> {
    let keys: HashSet<_> = file.metadata().map(|(key, _)| key).collect();
    for (tensor, blocks) in file.shards.iter().flatten().filter_map(|tensor| Some((tensor, tensor.blocks()?)))
    {
        let key = [true_shapes::KEY, tensor.name()].concat();
        if blocks.value_shape() != blocks.stored_shape() && !keys.contains(&*key) {
            let shape = blocks.value_shape().iter().map(|&len| Value::Int(len as i64));
            add_untyped(writer, &key, &Value::List(shape.collect()), None)?;
        }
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
