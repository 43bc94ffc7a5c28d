//! Finds the model of a folder among the formats that yield to all others.

use std::io;
use std::path::PathBuf;

use super::numbered::{sort_versions, version, version_under_way};
use super::row::Formats;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::context::Context;
use crate::error::bail;
use crate::source::Address;
use crate::{Notice, Result};

/// A run can leave a few steps unfinished, and each costs a listing.
const MOST_STEPS_TRIED: usize = 4;
const MOST_ITEMS_TRIED: usize = 8;

/// A file's name and its first bytes.
pub(super) type Head = (String, Vec<u8>);

/// The numbered subfolders, from the highest down. Bare numbers go before those with a word.
fn steps(folder: &Folder<'_>) -> Vec<String> {
    let mut steps: Vec<_> =
        folder.subfolders().iter().filter(|name| version(name).is_some()).cloned().collect();
    let is_bare = |name: &String| version(name).is_some_and(|(word, _)| word.is_empty());
    if steps.iter().any(is_bare) {
        steps.retain(is_bare);
    }
    if sort_versions(&mut steps, String::as_str) { steps } else { Vec::new() }
}

impl Formats {
    pub(super) fn usual_names(self) -> impl Iterator<Item = &'static str> {
        self.rows.iter().flat_map(|row| row.usual_names).copied()
    }

    /// The file that is meant by an address that leads nowhere, if a row's suffix gives one.
    pub(crate) fn completed(self, context: &Context, address: &Address) -> Result<Option<Address>> {
        for suffix in self.rows.iter().filter_map(|row| row.suffix) {
            let whole = address.parent().join(&[address.file_name(), suffix].concat());
            match whole.open(&Context::new(None, &context.options)) {
                Ok(_) => return Ok(Some(whole)),
                Err(error)
                    if error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Whether a file of this name may mark its folder as one of a format that yields.
    pub(crate) fn is_yielding_marker(self, name: &str) -> bool {
        self.rows.iter().any(|row| row.yields && (row.is_marker)(name))
    }

    /// The files that such a folder's format reads, by the labels of their addresses.
    pub(crate) fn files_read(self, builder: &mut Builder, address: &Address) -> Result<Vec<PathBuf>> {
        let mut folder = Folder::at(&builder.context, address)?;
        self.read_marked_folders_of(builder, &mut folder, |row| row.yields)?;
        let names = folder.names().filter(|(_, name)| folder.has_reached(name));
        Ok(names.map(|(_, name)| address.join(name).label()).collect())
    }

    /// Reads the model, if there is one. Gives the subfolder that it lies in, or the empty name.
    pub(super) fn read_yielding(
        self,
        builder: &mut Builder,
        folder: &mut Folder<'_>,
        heads: &[Head],
    ) -> Result<Option<String>> {
        if self.read_marked_folders_of(builder, folder, |row| row.yields)? {
            return Ok(Some(String::new()));
        }
        let Some(file) = self.yielding_file(folder, heads)? else {
            return self.read_last_step(builder, folder);
        };
        self.read_beside(builder, &folder.region(&file)?, &mut || Ok(Some(folder.around(&file))))?;
        folder.dismiss_reached();
        Ok(Some(String::new()))
    }

    fn yielding_file(self, folder: &Folder<'_>, heads: &[Head]) -> Result<Option<String>> {
        let row_of = |(name, head): &Head| self.yielding(head, || folder.region_apart(name));
        for usual in self.usual_names().filter_map(|usual| heads.iter().find(|(name, _)| name == usual)) {
            if row_of(usual)?.is_some() {
                return Ok(Some(usual.0.clone()));
            }
        }
        let rows = folder.side_by_side(heads, row_of)?;
        let mut found: Vec<_> =
            heads.iter().zip(rows).filter_map(|((name, _), row)| Some((name, row?))).collect();
        let is_versioned = found.iter().all(|(_, row)| row.is_versioned);
        if found.len() > 1 && !(is_versioned && sort_versions(&mut found, |(name, _)| name.as_str())) {
            let names: Vec<_> = found.iter().take(8).map(|(name, _)| name).collect();
            bail!(Ambiguous, "the folder holds {} weight files; open one: {names:?}", found.len());
        }
        Ok(found.first().map(|(name, _)| (*name).clone()))
    }

    fn read_last_step(self, builder: &mut Builder, folder: &Folder<'_>) -> Result<Option<String>> {
        let steps = steps(folder);
        for (passed, name) in steps.iter().enumerate().take(MOST_STEPS_TRIED) {
            let Some(mut step) = folder.subfolder(name)? else { continue };
            // A step may have no marker of its own, and only a folder for each item.
            let items = step.subfolders().to_vec();
            if items.len() <= MOST_ITEMS_TRIED && !self.is_marked(&step, |row| row.is_versioned)? {
                step.list_subfolders(&items)?;
            }
            if self.is_finished_version(&mut step)? {
                let what = "these later steps are not read, since they hold no finished checkpoint";
                let under_way =
                    folder.subfolders().iter().filter(|other| version_under_way(other) > version(name));
                builder.notes.notices.extend(Notice::about(what, under_way.chain(&steps[..passed])));
                let read = builder.nested(|builder| self.read_model(builder, step));
                return read.map(|()| Some(name.clone())).map_err(|error| error.at(format_args!("{name:?}")));
            }
        }
        Ok(None)
    }
}
