//! A model in several files, with an index that says which tensor is in which.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde_json::Value;

use super::open::{Formats, Surroundings, cut_file};
use crate::Result;
use crate::catalog::{Builder, Role, read_json, without_bom};
use crate::container::Folder;
use crate::error::{bail, error};
use crate::hub::weights::{INDEX, Shard};
use crate::source::Region;

pub(super) fn is_json(head: &[u8]) -> bool {
    without_bom(head).trim_ascii_start().starts_with(b"{")
}

pub(super) fn is_index_name(name: &str) -> bool {
    name.ends_with(INDEX)
        && [".bin.", ".safetensors.", ".pt.", ".pth.", ".npz."].iter().any(|kind| name.contains(kind))
}

/// Reads an index that was opened by its own path.
pub(super) fn read_index_file(
    builder: &mut Builder,
    index: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    const KEY: &[u8] = b"\"weight_map\"";
    let text = index.load()?;
    if !text.windows(KEY.len()).any(|window| window == KEY) {
        return Err(surroundings.formats.unknown(&text).at("JSON without a weight_map"));
    }
    let mut folder = surroundings
        .folder()?
        .ok_or_else(|| error!(Unsupported, "an index of shards must be opened by its path"))?;
    read_shards(builder, text.region(), &mut folder, surroundings.formats)
}

/// Other weights beside an index, such as an optimizer's, are not the model.
pub(super) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    index: &str,
    formats: Formats,
) -> Result<()> {
    read_shards(builder, &folder.region(index)?, folder, formats)?;
    builder.add_unopened(folder)
}

/// Fails if the files that the index does not name show why one that it names is `missing`.
fn explain_missing(missing: &str, folder: &Folder<'_>, named: &BTreeMap<&str, Vec<&str>>) -> Result<()> {
    let unnamed = || folder.names().map(|(_, name)| name).filter(|name| !named.contains_key(name));
    if let Some(advice) = unnamed().filter(|name| name.starts_with(missing)).find_map(cut_file) {
        bail!(Malformed, "shard {missing:?} is missing: {advice}");
    }
    let extension = missing.rsplit('.').next();
    let others =
        || unnamed().filter(|name| Shard::of(name).is_some() && name.rsplit('.').next() == extension);
    if let Some(first) = others().min() {
        bail!(
            Malformed,
            "the index is stale: its shard {missing:?} is missing, and the folder has {} other shards, such as \
             {first:?}; get the index that was saved with those",
            others().count()
        );
    }
    Ok(())
}

fn read_shards(
    builder: &mut Builder,
    index: &Region,
    folder: &mut Folder<'_>,
    formats: Formats,
) -> Result<()> {
    let json = read_json(index)?;
    let Some(weight_map) = json.get("weight_map").and_then(Value::as_object) else {
        return Err(error!(Malformed, "the index has no weight_map").in_file(index.path()));
    };
    let mut shards = BTreeMap::<&str, Vec<&str>>::new();
    for (name, file) in weight_map {
        let Some(file) = file.as_str() else { bail!(Malformed, "the index gives no file name for {name:?}") };
        shards.entry(file).or_default().push(name);
    }
    if shards.is_empty() {
        return Err(error!(Malformed, "the index names no tensor").in_file(index.path()));
    }

    folder.open_ahead(shards.keys().copied())?;
    if let Some(missing) = shards.keys().find(|file| !folder.has(file)) {
        explain_missing(missing, folder, &shards).map_err(|error| error.in_file(index.path()))?;
    }
    let files =
        shards.keys().map(|&file| Ok((file, folder.region(file).map_err(|error| error.at("shard"))?)));
    let files: Vec<_> = files.collect::<Result<_>>()?;
    let catalogs = folder.side_by_side(&files, |(file, region)| {
        let mut shard = builder.for_part();
        formats.read(&mut shard, region).map_err(|error| error.at(format_args!("shard {file:?}")))?;
        Ok(shard.finish())
    })?;

    // A copy in another shard than the index names must not take the plain name, so those come last.
    let mut strays = Vec::new();
    for ((file, names), shard) in shards.into_iter().zip(catalogs) {
        let skipped: HashSet<_> = shard.notes.skipped.iter().map(|skipped| skipped.name()).collect();
        let is_absent = |name: &&str| {
            shard.position(name).is_none()
                && shard.notes.metadata.get(name).is_none()
                && !skipped.contains(name)
        };
        let mut absent: Vec<_> = names.into_iter().filter(is_absent).collect();
        if !absent.is_empty() {
            // A key can also hold a tuple or a wrapper, whose tensors lie under it.
            let holders: HashSet<_> = shard
                .table
                .entries
                .iter()
                .filter_map(|entry| shard.table.names.keys(entry.name).next())
                .collect();
            // Flax's index joins the keys of a tree with slashes.
            absent
                .retain(|name| !holders.contains(name) && shard.position(&name.replace('/', ".")).is_none());
        }
        if let Some(name) = absent.first() {
            bail!(Malformed, "tensor {name:?} is missing from shard {file:?}, where the index puts it");
        }
        for entry in &shard.table.entries {
            if weight_map.get(shard.table.names.text(entry.name)).is_some_and(|home| home != file) {
                strays.push((shard.table.clone(), entry.clone()));
            } else {
                builder.add_entry(shard.table.names.keys(entry.name), entry, entry.role)?;
            }
        }
        builder.add_notes(&shard.notes, |name| Some(name))?;
    }
    strays.iter().try_for_each(|(table, entry)| {
        builder.add_entry(table.names.keys(entry.name), entry, Role::Attribute)
    })
}
