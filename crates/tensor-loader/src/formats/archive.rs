//! Zips and tars: finds the weights among their members.

use zipview::{Tar, Zip};

use super::folder::Folder;
use super::model_folder;
use crate::catalog::{Builder, Catalog};
use crate::detect::{self, Container, detect};
use crate::error::bail;
use crate::source::Region;
use crate::{Error, ErrorKind, Format, Limit, Result};

/// Looking into a member can mean setting up an inflater, which is as much work as this many steps.
pub(crate) const STEPS_PER_MEMBER: usize = 32;

/// The lengths of the zips that `bytes` consists of, if there are several. That is how `torch.save` to one
/// handle twice comes out, and each file of a distributed checkpoint. A zip reader would see only one.
pub(crate) fn concatenated_zips(bytes: &[u8]) -> Vec<usize> {
    // PyTorch always ends with a zip64 record of 56 bytes, its locator of 20 and an end record of 22.
    let last_len = |bytes: &[u8]| {
        let records: &[u8; 98] = bytes.last_chunk()?;
        let record_offset = u64::from_le_bytes(*records[64..].first_chunk()?);
        let len = usize::try_from(record_offset).ok()?.checked_add(records.len())?;
        let is_whole = records[56..].starts_with(b"PK\x06\x07")
            && bytes[bytes.len().checked_sub(len)?..].starts_with(b"PK\x03\x04");
        is_whole.then_some(len)
    };
    let (mut lens, mut rest) = (Vec::new(), bytes);
    while rest.starts_with(b"PK\x03\x04")
        && let Some(len) = last_len(rest)
    {
        lens.push(len);
        rest = &rest[..rest.len() - len];
    }
    lens.reverse();
    if rest.is_empty() && lens.len() > 1 { lens } else { Vec::new() }
}

/// Pays for the entries before they are listed, since inflated bytes can hold millions.
pub(crate) fn parse_zip(bytes: &Region) -> Result<Zip<'_>> {
    bytes.context().charge(Limit::Steps, Zip::declared_len(bytes).map_err(Error::malformed)?)?;
    Zip::parse(bytes).map_err(Error::malformed)
}

pub(super) fn read_zip(builder: &mut Builder, bytes: &Region) -> Result<()> {
    let zip = parse_zip(bytes)?;
    if builder.context.options.verify_checksums {
        for entry in zip.entries() {
            if entry.is_compressed() {
                builder
                    .context
                    .charge(Limit::Expansion, usize::try_from(entry.size()).unwrap_or(usize::MAX))?;
            }
            entry.verify().map_err(Error::malformed)?;
        }
    }
    let mut folder = Folder::of_zip(&zip, bytes);
    let has_model = model_folder::read_structured(builder, &mut folder)?;
    let keys = array_keys(&zip, has_model);
    let has_arrays = bytes.scattered(|| read_arrays(builder, &mut folder, keys))?;
    if zip.is_empty() {
        builder.set_format(Format::Npz);
        return Ok(());
    }
    // In an npz any name is an ordinary key.
    if let Some(entry) = zip.entries().find(|entry| (has_model || !has_arrays) && entry.has_unsafe_name()) {
        return refuse_unsafe(entry.name());
    }
    read_members(builder, &mut folder, has_model || has_arrays)
}

pub(super) fn read_tar(builder: &mut Builder, bytes: &Region) -> Result<()> {
    let tar = bytes.scattered(|| Tar::parse(bytes)).map_err(Error::malformed)?;
    if let Some(member) = tar.members().find(|member| member.has_unsafe_name()) {
        return refuse_unsafe(member.name());
    }
    for member in tar.skipped() {
        builder.under(member.name(), |builder| builder.skip(member.reason()))?;
    }
    let mut folder = Folder::of_tar(&tar, bytes);
    let has_model = model_folder::read_structured(builder, &mut folder)?;
    let keys = folder
        .unopened()
        .into_iter()
        .map(|(position, name)| (name.strip_suffix(".npy").unwrap_or(&name).to_owned(), position));
    let has_arrays = read_arrays(builder, &mut folder, keys.collect())?;
    read_members(builder, &mut folder, has_model || has_arrays)
}

fn refuse_unsafe(name: &str) -> Result<()> {
    bail!(Malformed, "the entry name {name:?} is unsafe: it leads outside the archive")
}

/// The entries that may be arrays, by NumPy's keys. A checkpoint's many storages are not among them.
fn array_keys(zip: &Zip<'_>, has_model: bool) -> Vec<(String, usize)> {
    #[cfg(feature = "numpy")]
    if !has_model {
        return npy_format::npz_keys(zip);
    }
    zip.entries()
        .filter_map(|entry| Some((entry.name().strip_suffix(".npy")?.to_owned(), entry.index())))
        .collect()
}

fn read_arrays(builder: &mut Builder, folder: &mut Folder<'_>, keys: Vec<(String, usize)>) -> Result<bool> {
    let mut has_arrays = false;
    for (key, position) in keys {
        builder.charge(STEPS_PER_MEMBER, 0)?;
        let file = folder.file(position)?;
        if matches!(detect(&file.head(16)?), Ok(Container::Npy)) {
            has_arrays = true;
            builder.set_format(Format::Npz);
            let file = folder.open_at(position)?;
            builder.under(&key, |builder| match super::read_npy(builder, &file) {
                // One array of a type that NumPy does not know must not cost the others.
                Err(error) if error.kind() == ErrorKind::WrongType => builder.skip(error),
                result => result.map_err(|error| error.at(format_args!("member {key:?}"))),
            })?;
        }
    }
    Ok(has_arrays)
}

/// Reads the members that are weight files themselves, and lists the others as side files.
fn read_members(builder: &mut Builder, folder: &mut Folder<'_>, has_weights: bool) -> Result<()> {
    let mut parts = Vec::new();
    for (position, name) in folder.unopened() {
        if let Some(part) = read_member(builder, folder, position, &name)? {
            folder.dismiss(position)?;
            parts.push((name, part));
        }
    }
    match parts.as_slice() {
        [] if !has_weights => {
            bail!(UnknownFormat, "the archive holds no weights: no checkpoint and no arrays")
        }
        // A checkpoint that was merely zipped keeps its names.
        [(_, only)] if !has_weights => {
            builder.set_format(only.format);
            builder.notes.ct2_model.clone_from(&only.notes.ct2_model);
            builder.absorb(only)?;
        }
        _ => {
            for (name, part) in &parts {
                let stem = name
                    .rsplit_once('.')
                    .filter(|(_, extension)| !extension.contains('/'))
                    .map_or(&**name, |(stem, _)| stem);
                builder.under(stem, |builder| builder.absorb(part))?;
            }
        }
    }
    folder.list_unopened(builder)
}

/// Whether a file with this start is worth opening among others. Arrays are dealt with apart.
pub(super) fn may_hold_weights(head: &[u8]) -> bool {
    match detect(head) {
        // The magic number of an old checkpoint, as pickle protocol 1 spells it.
        Ok(Container::Unmarked) => head.starts_with(b"L119547037146038801333356L"),
        Ok(Container::Json | Container::Npy) | Err(_) => false,
        Ok(_) => true,
    }
}

/// `None` for a member that holds no weights.
fn read_member(
    builder: &Builder,
    folder: &Folder<'_>,
    position: usize,
    name: &str,
) -> Result<Option<Catalog>> {
    builder.charge(STEPS_PER_MEMBER, 0)?;
    let file = folder.file(position)?;
    if !may_hold_weights(&file.head(detect::HEAD)?) {
        return Ok(None);
    }
    let mut part = builder.for_part();
    match super::read_beside(&mut part, &file.storage()?.region()?, &mut || Ok(Some(folder.around(name)))) {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::UnknownFormat => return Ok(None),
        Err(error) => return Err(error.at(format_args!("member {name:?}"))),
    }
    let part = part.finish();
    let is_side_pickle =
        part.format == Format::Pickle && part.table.entries.is_empty() && part.notes.skipped.is_empty();
    Ok((!is_side_pickle).then_some(part))
}
