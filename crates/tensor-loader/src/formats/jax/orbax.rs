//! Orbax's folders: a tree, or a step with a tree for each item.

use std::collections::BTreeSet;

use foldhash::HashSet;
use orbax_format::metadata::{
    Leaf, LeafKind, STEP_FILE, STRINGS_FILE, StepMetadata, Strings, TREE_FILE, TreeMetadata,
};
use orbax_format::ocdbt::MANIFEST_FILE;
use orbax_format::zarr::{Header, V2_HEADER, V3_HEADER};

use super::keys::Keys;
use super::leaves::{add_array, at_keys, value_of};
use super::zarr::Arrays;
use super::{convert_error, flax};
use crate::catalog::{Builder, Value};
use crate::container::{Folder, STEPS_PER_MEMBER, name_inside};
use crate::error::{bail, error};
use crate::formats::open::Formats;
use crate::source::Fetched;
use crate::{DType, ErrorKind, Notice, Result};

/// The MessagePack in which older releases kept the tree, and its small leaves.
const AGGREGATE_FILE: &str = "checkpoint";
/// Marks a finished save, where a folder cannot be renamed.
const COMMIT_FILE: &str = "commit_success.txt";
/// The item that a manager saves if it is given no name.
const DEFAULT_ITEM: &str = "default";
/// Tells how the arrays were spread over the devices, which their chunks do not need.
const DEVICE_FILES: [&str; 2] = ["_sharding", "array_metadatas"];

fn parse<T>(
    folder: &mut Folder<'_>,
    name: &str,
    parse: fn(&[u8]) -> orbax_format::Result<T>,
) -> Result<Option<T>> {
    let Some(file) = folder.get(name)? else { return Ok(None) };
    let (context, storage) = (file.context(), file.storage()?);
    context.charge_header(storage.len())?;
    parse(&storage.load()?).map(Some).map_err(|error| convert_error(context, error).at(name))
}

/// TensorFlow has a text file of that name, and an array's folder may have it.
fn has_aggregate(folder: &Folder<'_>) -> Result<bool> {
    let Some((position, _)) = folder.names().find(|&(_, name)| name == AGGREGATE_FILE) else {
        return Ok(false);
    };
    Ok(orbax_format::flax::may_start(&folder.file(position)?.head(16)?))
}

pub(in crate::formats) fn is_finished(folder: &mut Folder<'_>, _marker: &str) -> Result<bool> {
    Ok(folder.has(COMMIT_FILE)
        || parse(folder, STEP_FILE, StepMetadata::parse)?.is_none_or(|step| step.is_committed))
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    marker: &str,
    _: Formats,
) -> Result<()> {
    let is_finished = is_finished(folder, marker)?;
    if !is_finished {
        builder.notes.notices.push(Notice::new("the save of this checkpoint was never finished"));
    }
    match folder.has(TREE_FILE) || has_aggregate(folder)? {
        true => read_tree(builder, folder, is_finished)?,
        false => read_items(builder, folder, is_finished)?,
    }
    folder.dismiss_where(|name| [STEP_FILE, COMMIT_FILE].contains(&name));
    Ok(())
}

fn read_items(builder: &mut Builder, folder: &mut Folder<'_>, is_finished: bool) -> Result<()> {
    let promised =
        parse(folder, STEP_FILE, StepMetadata::parse)?.map(|step| step.tree_items).unwrap_or_default();
    if let Some(item) = promised.iter().find(|item| name_inside(item).is_none_or(|name| name.is_empty())) {
        bail!(Malformed, "{STEP_FILE}: the item {item:?} is unsafe: it leads outside its folder");
    }
    let items: BTreeSet<_> = folder.inner_folders()?.into_iter().chain(promised.iter().cloned()).collect();
    let homes: Vec<_> = items.iter().map(|item| format!("{item}/")).collect();
    builder.charge(items.len().saturating_mul(STEPS_PER_MEMBER), 0)?;
    folder.list_subfolders(&homes)?;
    let starts = homes
        .iter()
        .flat_map(|home| [TREE_FILE, MANIFEST_FILE, STRINGS_FILE].map(|name| [home, name].concat()));
    folder.open_ahead(starts.collect::<Vec<_>>().iter().map(String::as_str))?;
    let mut trees = HashSet::default();
    for (item, home) in items.iter().zip(&homes) {
        // Each looks through all names once more.
        builder.charge(folder.len() / 4, 0)?;
        let read = folder.within(home, |folder| {
            if !folder.has(TREE_FILE) && !has_aggregate(folder)? {
                return if promised.contains(item) {
                    Err(error!(Malformed, "{TREE_FILE} is missing"))
                } else {
                    Ok(())
                };
            }
            trees.insert(item.as_str());
            let name = if item == DEFAULT_ITEM { "" } else { item };
            builder.under_name(name, |builder| read_tree(builder, folder, is_finished))
        });
        read.map_err(|error| error.at(format_args!("item {item:?}")))?;
    }
    if trees.is_empty() {
        bail!(
            UnknownFormat,
            "the folder holds no weights: neither the step nor any item of it has {TREE_FILE}"
        );
    }
    folder.dismiss_where(|name| trees.contains(top(name)));
    Ok(())
}

fn top(name: &str) -> &str {
    name.split('/').next().unwrap_or_default()
}

fn is_in_zarr(leaf: &Leaf) -> bool {
    matches!(leaf.kind, LeafKind::Array | LeafKind::Number | LeafKind::Other(_))
}

/// Adds what the file `checkpoint` holds, if there is one, and gives the leaves that lie elsewhere.
fn described(builder: &mut Builder, folder: &mut Folder<'_>) -> Result<TreeMetadata> {
    let metadata = parse(folder, TREE_FILE, TreeMetadata::parse)?;
    if !has_aggregate(folder)? {
        return metadata.ok_or_else(|| error!(Malformed, "{TREE_FILE} is missing"));
    }
    let (_, elsewhere) = flax::read_tree(builder, &folder.region(AGGREGATE_FILE)?)
        .map_err(|error| error.at(AGGREGATE_FILE))?;
    let mut tree = metadata.unwrap_or_else(|| {
        let mut tree = TreeMetadata::default();
        tree.leaves.extend(elsewhere.into_iter().map(|keys| Leaf { keys, kind: LeafKind::Array }));
        tree
    });
    tree.leaves.retain(|leaf| is_in_zarr(leaf) || leaf.kind == LeafKind::Text);
    Ok(tree)
}

fn read_tree(builder: &mut Builder, folder: &mut Folder<'_>, is_finished: bool) -> Result<()> {
    let (tree, context) = (described(builder, folder)?, builder.context.clone());
    let strings = parse(folder, STRINGS_FILE, Strings::parse)?.unwrap_or_default();
    let names: Vec<_> = tree.leaves.iter().filter(|leaf| is_in_zarr(leaf)).map(Leaf::name).collect();
    let keys = match !names.is_empty() && tree.uses_ocdbt.unwrap_or_else(|| folder.has(MANIFEST_FILE)) {
        true => Keys::of_database(folder, &context)?,
        false => match names.iter().find(|name| name_inside(name).is_none()) {
            Some(name) => bail!(Malformed, "the array {name:?} is unsafe: its name leads outside its folder"),
            None => Keys::of_files(folder, &names)?,
        },
    };
    let (header_key, number_key) = if tree.uses_zarr3 { (V3_HEADER, "c") } else { (V2_HEADER, "0") };
    let numbers = tree.leaves.iter().filter(|leaf| leaf.kind == LeafKind::Number);
    let small = names
        .iter()
        .map(|name| format!("{name}/{header_key}"))
        .chain(numbers.map(|leaf| format!("{}/{number_key}", leaf.name())));
    keys.expect(folder, &small.collect::<Vec<_>>())?;

    let mut arrays = Arrays { context, folder, keys, are_complete: tree.stores_every_chunk || !is_finished };
    for leaf in &tree.leaves {
        at_keys(builder, &leaf.keys, |builder| match &leaf.kind {
            LeafKind::None => builder.add_metadata(Value::None),
            LeafKind::Unstored => Ok(()),
            LeafKind::Text => match strings.get(&leaf.name()) {
                Some(text) => builder.add_metadata(Value::Str(text.to_owned())),
                None => bail!(Malformed, "the string is missing from {STRINGS_FILE}"),
            },
            _ => add_zarr(builder, &mut arrays, leaf, header_key),
        })?;
    }
    let own = [TREE_FILE, STRINGS_FILE, MANIFEST_FILE, "d"].into_iter().chain(DEVICE_FILES);
    let own: HashSet<_> = own.chain(names.iter().map(|name| top(name))).collect();
    folder.dismiss_where(|name| own.contains(top(name)) || name.starts_with("ocdbt.process_"));
    Ok(())
}

fn add_zarr(builder: &mut Builder, arrays: &mut Arrays<'_, '_>, leaf: &Leaf, header_key: &str) -> Result<()> {
    let (name, key) = (leaf.name(), format!("{}/{header_key}", leaf.name()));
    let header = match (arrays.get(&key)?, &leaf.kind) {
        (Some(header), _) => {
            Header::parse(&header.load()?).map_err(|error| convert_error(&builder.context, error))
        }
        (None, LeafKind::Other(kind)) => {
            Err(error!(Unsupported, "the type {kind:?} has a handler of its own"))
        }
        (None, _) => bail!(Malformed, "its header {key:?} is missing"),
    };
    let header = match header {
        Err(error) if error.kind() == ErrorKind::Unsupported => return builder.skip(error),
        header => header.map_err(|error| error.at(header_key))?,
    };
    let element = header.element_type();
    if let (LeafKind::Number, [], Some(dtype)) = (&leaf.kind, header.shape(), DType::named(element.name()))
        && let Some(scalar) =
            element.scalar(&arrays.view(&name, &header, dtype)?.bytes(&[], &Fetched::default())?)
    {
        return builder.add_metadata(value_of(scalar));
    }
    add_array(builder, element, |dtype| arrays.view(&name, &header, dtype))
}
