//! A model in several files, which find each other by their names.

use foldhash::HashMap;
use gguf_format::{PartName, Split};

use super::beside;
use super::part::GgufFile;
use crate::Result;
use crate::catalog::{Builder, Role, SkippedBytes};
use crate::container::Folder;
use crate::error::bail;
use crate::formats::open::Formats;

/// Reads a folder with a file that is named like a part.
pub(crate) fn read_folder(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    name: &str,
    _: Formats,
) -> Result<()> {
    let model_of = |name| PartName::parse(name).map_or((name, 1), |part| (part.prefix(), part.count()));
    // macOS leaves a hidden twin of each file on some disks.
    let is_model = |name: &&str| name.ends_with(".gguf") && !name.contains('/') && !name.starts_with("._");
    let mut models: Vec<_> = folder.names().map(|(_, name)| name).filter(is_model).collect();
    models.sort_by_key(|&name| (model_of(name), name));
    models.dedup_by_key(|name| model_of(name));
    if models.len() > 1 {
        let some = &models[..models.len().min(8)];
        bail!(Ambiguous, "the folder holds {} GGUF models; open one: {some:?}", models.len());
    }
    let name = models.first().copied().unwrap_or(name).to_owned();
    let file = folder.region(&name)?;
    let part = GgufFile::read(builder, &file).map_err(|error| error.at(format_args!("part {name:?}")))?;
    match part.split {
        Some(split) => read_parts(builder, part, split, Some((&name, folder))),
        None => part.add_alone_to(builder),
    }
}

/// Reads the model of which `opened` is the part `split`, given that part's name and folder.
pub(super) fn read_parts(
    builder: &mut Builder,
    opened: GgufFile,
    split: Split,
    place: Option<(&str, &mut Folder<'_>)>,
) -> Result<()> {
    let (index, count) = (split.index(), split.count());
    let place = place.and_then(|(name, folder)| Some((PartName::parse(name)?, folder)));
    let Some((name, folder)) = place.filter(|(name, _)| (name.index(), name.count()) == (index, count))
    else {
        let (ordinal, usual) = (index + 1, PartName::new("NAME", index, count));
        bail!(
            Malformed,
            "this is part {ordinal} of a model in {count}; to find the others, it must be opened as a file named {usual}"
        );
    };
    let others = (0..count).filter(|&other| other != index);
    let others: Vec<_> =
        others.map(|other| (other, PartName::new(name.prefix(), other, count).to_string())).collect();
    folder.open_ahead(others.iter().map(|(_, name)| &**name))?;
    let files = others
        .iter()
        .map(|(index, name)| Ok((*index, name, folder.region(name).map_err(|error| error.at("part"))?)));
    let files: Vec<_> = files.collect::<Result<_>>()?;
    let mut parts = folder.side_by_side(&files, |(index, name, file)| {
        let part = GgufFile::read(builder, file).map_err(|error| error.at(format_args!("part {name:?}")))?;
        let says = part.split.map(|other| (other.index(), other.count(), other.tensor_count()));
        if says != Some((*index, count, split.tensor_count())) {
            bail!(Malformed, "{name:?} is not part {} of this model, by its split.* keys", index + 1);
        }
        Ok(part)
    })?;
    parts.insert(index, opened);
    check_names(&parts, split.tensor_count())?;

    beside::complete_blocks(&mut Vec::from_iter(parts.iter_mut().map(|part| &mut part.catalog)));
    parts[0].add_to(builder)?;
    let mut before = parts[0].catalog.table.entries.len();
    for GgufFile { catalog, .. } in &parts[1..] {
        for entry in &catalog.table.entries {
            builder.add_entry(catalog.table.names.keys(entry.name), entry, Role::Free)?;
        }
        for skipped in &catalog.notes.skipped {
            let stored = skipped.stored.clone().map(|its| SkippedBytes { after: before + its.after, ..its });
            builder.under(skipped.name(), |builder| builder.skip_keeping(skipped.reason(), stored))?;
        }
        before += catalog.table.entries.len();
    }
    Ok(())
}

fn check_names(parts: &[GgufFile], declared: Option<usize>) -> Result<()> {
    let mut homes = HashMap::default();
    for (ordinal, GgufFile { catalog, .. }) in (1..).zip(parts) {
        let tensors = catalog.table.entries.iter().map(|entry| catalog.table.names.text(entry.name));
        for name in tensors.chain(catalog.notes.skipped.iter().map(|skipped| skipped.name())) {
            if let Some(earlier) = homes.insert(name, ordinal) {
                bail!(Malformed, "tensor {name:?} appears twice: in the parts {earlier} and {ordinal}");
            }
        }
    }
    if let Some(declared) = declared.filter(|&declared| declared != homes.len()) {
        bail!(Malformed, "the parts hold {} tensors, but split.tensors.count is {declared}", homes.len());
    }
    Ok(())
}
