//! What Keras adds to HDF5: its archive or folder, and its shards.

use std::collections::BTreeMap;

use serde_json::Value;

use super::list;
use crate::catalog::{Builder, read_json};
use crate::container::Folder;
use crate::error::{bail, error};
use crate::formats::open::{Formats, Surroundings};
use crate::source::Region;
use crate::{Notice, Result};

const INDEX: &str = ".weights.json";
const USUAL_INDEX: &str = "model.weights.json";

/// Reads the `weights` of a `.keras` archive or folder.
pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    weights: &str,
    _: Formats,
) -> Result<()> {
    list(builder, &folder.region(weights)?).map(drop).map_err(|error| error.at(format_args!("{weights:?}")))
}

/// Reads an index that was opened by its own path.
pub(in crate::formats) fn read_index_file(
    builder: &mut Builder,
    index: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let folder = surroundings.folder()?;
    let mut folder =
        folder.ok_or_else(|| error!(Unsupported, "an index of shards must be opened by its path"))?;
    read_shards(builder, index, &mut folder)
}

pub(in crate::formats) fn read_sharded(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    first: &str,
    _: Formats,
) -> Result<()> {
    let indexes: Vec<_> = folder
        .names()
        .map(|(_, name)| name)
        .filter(|name| name.ends_with(INDEX) && !name.contains('/'))
        .collect();
    let index = match indexes[..] {
        _ if indexes.contains(&USUAL_INDEX) => USUAL_INDEX,
        [_, _, ..] => bail!(
            Ambiguous,
            "the folder holds several indexes; open one: {:?}",
            &indexes[..indexes.len().min(8)]
        ),
        _ => first,
    };
    read_shards(builder, &folder.region(index)?, folder)
}

/// Says so if the index beside `file` has it as one of several shards. Checkpoints of epochs are named alike.
pub(super) fn lone_shard(file: &Region, surroundings: &mut Surroundings<'_, '_>) -> Option<Notice> {
    let name = file.path()?.file_name()?.to_str()?;
    let (stem, _) = name
        .strip_suffix(".weights.h5")?
        .rsplit_once('_')
        .filter(|(_, number)| number.len() >= 5 && number.bytes().all(|byte| byte.is_ascii_digit()))?;
    let index = [stem, INDEX].concat();
    // The shard can be read whatever is wrong with its index.
    let json = read_json(&surroundings.folder().ok()??.region(&index).ok()?).ok()?;
    let count = groups_by_file(&json).ok().filter(|shards| shards.contains_key(name))?.len();
    let what = format!("this is one of {count} shards; for the whole model open its index");
    Notice::about(&what, (count > 1).then_some(index))
}

/// The groups that the index puts into each file. One whose variables lie in several has a list of them.
fn groups_by_file(index: &Value) -> Result<BTreeMap<&str, Vec<&str>>> {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (group, files) in index["weight_map"].as_object().into_iter().flatten() {
        for file in files.as_array().map_or(std::slice::from_ref(files), Vec::as_slice) {
            let Some(file) = file.as_str() else {
                bail!(Malformed, "the index gives no file name for {group:?}")
            };
            shards.entry(file).or_default().push(group.as_str());
        }
    }
    if shards.is_empty() {
        bail!(Malformed, "the index has no weight_map, or that names no file");
    }
    Ok(shards)
}

fn read_shards(builder: &mut Builder, index: &Region, folder: &mut Folder<'_>) -> Result<()> {
    let json = read_json(index)?;
    let shards = groups_by_file(&json).map_err(|error| error.in_file(index.path()))?;
    folder.open_ahead(shards.keys().copied())?;
    let open = |(name, groups)| Ok((name, groups, folder.region(name).map_err(|error| error.at("shard"))?));
    let shards = shards.into_iter().map(open).collect::<Result<Vec<(&str, Vec<&str>, _)>>>()?;
    let parts = folder.side_by_side(&shards, |(name, groups, region)| {
        let mut part = builder.for_part();
        let file = list(&mut part, region).map_err(|error| error.at(format_args!("shard {name:?}")))?;
        if let Some(group) = groups.iter().find(|group| file.get(group).is_none()) {
            bail!(Malformed, "group {group:?} is missing from shard {name:?}, where the index puts it");
        }
        Ok(part.finish())
    })?;
    for ((shard, ..), part) in shards.iter().zip(&parts) {
        if let Some((name, _)) =
            part.arrays().find(|(name, _)| builder.position(&builder.path.joined(name)).is_some())
        {
            bail!(
                Malformed,
                "tensor {name:?} is in shard {shard:?} and in an earlier one, so they are of different saves"
            );
        }
        builder.absorb(part)?;
    }
    Ok(())
}
