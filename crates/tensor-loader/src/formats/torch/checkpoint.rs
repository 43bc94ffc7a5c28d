//! The zip of `torch.save`, and those built on it: TorchScript and `torch.package`.

use std::rc::Rc;

use foldhash::HashSet;

use super::hook;
use super::script::Classes;
use super::storage::{Reference, Storages, TypedStorage};
use crate::Result;
use crate::catalog::{Builder, Role};
use crate::container::Folder;
use crate::error::bail;
use crate::formats::open::Formats;
use crate::formats::python;

/// Storages that are files of a folder.
pub(super) struct Records<'r, 'z> {
    folder: &'r mut Folder<'z>,
    /// What stands before and after the key in a storage's name.
    affixes: [&'static str; 2],
    big_endian: bool,
    classes: Classes,
}

impl<'r, 'z> Records<'r, 'z> {
    pub(super) fn new(folder: &'r mut Folder<'z>, affixes: [&'static str; 2]) -> Result<Self> {
        Ok(Self { big_endian: is_big_endian(folder)?, folder, affixes, classes: Classes::default() })
    }
}

impl Storages for Records<'_, '_> {
    fn storage(&mut self, reference: &Reference<'_>) -> Result<TypedStorage> {
        let storage = self.folder.open(&[self.affixes[0], &reference.key, self.affixes[1]]);
        reference.resolve(storage.map_err(|error| error.at("storage"))?, self.big_endian)
    }

    fn scripted_state(&mut self, class: &str) -> Result<Option<Rc<HashSet<String>>>> {
        self.classes.state(self.folder, class)
    }
}

pub(super) fn is_big_endian(folder: &mut Folder<'_>) -> Result<bool> {
    match folder.read_if_present("byteorder")?.as_deref() {
        None | Some(b"little") => Ok(false),
        Some(b"big") => Ok(true),
        Some(_) => bail!(Malformed, "the byteorder record says neither little nor big"),
    }
}

fn list_pickle(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    name: &str,
    affixes: [&'static str; 2],
) -> Result<()> {
    let bytes = folder.read(name)?;
    let pickle =
        python::evaluate(builder, &bytes, 0).map_err(|error| error.at(format_args!("entry {name:?}")))?;
    hook::list(builder, &bytes, &mut Records::new(folder, affixes)?, &pickle)
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    _formats: Formats,
) -> Result<()> {
    let is_script = folder.has("constants.pkl");
    list_pickle(builder, folder, "data.pkl", ["data/", ""])?;
    if is_script {
        // A frozen module keeps all of its weights here.
        let role = std::mem::replace(&mut builder.role, Role::Attribute);
        builder.under("constants", |builder| {
            list_pickle(builder, folder, "constants.pkl", ["constants/", ""])
        })?;
        builder.role = role;
    }
    list_rest(builder, folder, |name| name.starts_with("data/") || name.starts_with("constants/"))
}

/// A package holds any number of pickles, each of which goes under its own name.
pub(in crate::formats) fn read_package(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    _formats: Formats,
) -> Result<()> {
    for (position, name) in folder.unopened() {
        if !name.starts_with(".data/") && matches!(*folder.file(position)?.head(2)?, [0x80, 2..=9]) {
            let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
            builder.under(stem, |builder| list_pickle(builder, folder, &name, [".data/", ".storage"]))?;
        }
    }
    list_rest(builder, folder, |name| name.ends_with(".storage"))
}

/// Accounts for every file that was not read. A storage that no tensor uses is reported, unless something
/// was skipped that may well be its user.
pub(super) fn list_rest(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    is_storage: fn(&str) -> bool,
) -> Result<()> {
    let is_explained = !builder.notes.skipped.is_empty();
    for (position, name) in folder.unopened() {
        let file = folder.dismiss(position)?;
        let is_hidden = name.rsplit('/').next().is_some_and(|last| last.starts_with('.'));
        let is_bookkeeping = is_hidden
            || name.starts_with(".data/")
            || matches!(&*name, "version" | "byteorder" | "archive_format" | "archive_version");
        if is_storage(&name) && !is_hidden && !is_explained && file.size() > 0 {
            builder.under(&name, |builder| {
                builder.skip(format_args!("no tensor refers to these {} bytes", file.size()))
            })?;
        } else if !is_bookkeeping {
            builder.add_file(&name, file)?;
        }
    }
    Ok(())
}
