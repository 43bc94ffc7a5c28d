//! Zips and tars: finds the weights among their members.

use zipview::Zip;

use super::open::{Formats, HEAD, Surroundings};
use crate::catalog::{Builder, Catalog};
use crate::container::{self, Folder, STEPS_PER_MEMBER, ZipArchive};
use crate::error::bail;
use crate::source::Region;
use crate::{ErrorKind, Format, Result};

pub(super) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    if container::is_zip(&file.head(4)?) {
        container::with_zip(file, |archive| read_zip(builder, file, archive, surroundings.formats))
    } else {
        read_tar(builder, file, surroundings.formats)
    }
}

fn read_zip(builder: &mut Builder, file: &Region, archive: &ZipArchive<'_>, formats: Formats) -> Result<()> {
    if builder.context.options.verify_checksums {
        archive.verify()?;
    }
    let (zip, mut folder) = (&archive.zip, Folder::of_zip(archive));
    let has_model = formats.read_marked_folders(builder, &mut folder)?;
    let keys = array_keys(zip, has_model);
    archive.expect_heads(keys.iter().map(|(_, position)| *position))?;
    let has_arrays = file.scattered(|| read_arrays(builder, &mut folder, keys, formats))?;
    if zip.is_empty() {
        builder.set_format(Format::Npz);
        return Ok(());
    }
    // In an npz any name is an ordinary key.
    if let Some(entry) = zip.entries().find(|entry| (has_model || !has_arrays) && entry.has_unsafe_name()) {
        return refuse_unsafe(entry.name());
    }
    read_members(builder, &mut folder, has_model || has_arrays, formats)
}

fn read_tar(builder: &mut Builder, file: &Region, formats: Formats) -> Result<()> {
    let tar = container::read_tar(file)?;
    tar.unsafe_name().map_or(Ok(()), refuse_unsafe)?;
    for member in tar.skipped() {
        builder.under(member.name(), |builder| builder.skip(member.reason()))?;
    }
    let mut folder = Folder::of_tar(&tar, file);
    let has_model = formats.read_marked_folders(builder, &mut folder)?;
    let keys = folder
        .unopened()
        .into_iter()
        .map(|(position, name)| (name.strip_suffix(".npy").unwrap_or(&name).to_owned(), position));
    let has_arrays = read_arrays(builder, &mut folder, keys.collect(), formats)?;
    read_members(builder, &mut folder, has_model || has_arrays, formats)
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

fn read_arrays(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    keys: Vec<(String, usize)>,
    formats: Formats,
) -> Result<bool> {
    let mut has_arrays = false;
    for (key, position) in keys {
        builder.charge(STEPS_PER_MEMBER, 0)?;
        let file = folder.file(position)?;
        if let Some(row) = formats.signed(&file.head(16)?).filter(|row| row.format == Format::Npy) {
            has_arrays = true;
            builder.set_format(Format::Npz);
            let file = folder.open_at(position)?;
            builder.under(&key, |builder| match row.read_member(builder, &file) {
                // One array of a type that NumPy does not know must not cost the others.
                Err(error) if error.kind() == ErrorKind::WrongType => builder.skip(error),
                result => result.map_err(|error| error.at(format_args!("member {key:?}"))),
            })?;
        }
    }
    Ok(has_arrays)
}

/// Reads the members that are weight files themselves, and lists the others as side files.
fn read_members(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    has_weights: bool,
    formats: Formats,
) -> Result<()> {
    let mut parts = Vec::new();
    for may_yield in [false, true] {
        if may_yield && (has_weights || !parts.is_empty()) {
            break;
        }
        for (position, name) in folder.unopened() {
            if let Some(part) = read_member(builder, folder, position, &name, formats, may_yield)? {
                folder.dismiss(position)?;
                parts.push((name, part));
            }
        }
    }
    match parts.as_slice() {
        [] if !has_weights => {
            bail!(UnknownFormat, "the archive holds no weights: no checkpoint and no arrays")
        }
        // A checkpoint that was merely zipped keeps its names.
        [(_, only)] if !has_weights => {
            builder.set_format(only.format);
            builder.notes.file.clone_from(&only.notes.file);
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
    builder.add_unopened(folder)
}

/// `None` for a member that holds no weights.
fn read_member(
    builder: &Builder,
    folder: &Folder<'_>,
    position: usize,
    name: &str,
    formats: Formats,
    may_yield: bool,
) -> Result<Option<Catalog>> {
    builder.charge(STEPS_PER_MEMBER, 0)?;
    let file = folder.file(position)?;
    let head = file.head(HEAD)?;
    let is_wanted = match may_yield {
        true => formats.yielding(&head, || file.storage()?.as_file())?.is_some(),
        false => formats.may_hold_weights(&head),
    };
    // Arrays were dealt with apart.
    if !is_wanted || formats.signed(&head).is_some_and(|row| row.format == Format::Npy) {
        return Ok(None);
    }
    let mut part = builder.for_part();
    match formats.read_beside(&mut part, &file.storage()?.as_file()?, &mut || Ok(Some(folder.around(name)))) {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::UnknownFormat => return Ok(None),
        Err(error) => return Err(error.at(format_args!("member {name:?}"))),
    }
    let part = part.finish();
    let is_side_pickle =
        part.format == Format::Pickle && part.table.entries.is_empty() && part.notes.skipped.is_empty();
    Ok((!is_side_pickle).then_some(part))
}
