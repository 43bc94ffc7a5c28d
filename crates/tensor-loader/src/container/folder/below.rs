//! Lists what lies below the top of a folder. An archive has all its names from the start.

use std::collections::BTreeSet;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::sync::Arc;

use foldhash::HashSet;

use super::{Folder, Home, Listing, UNFINISHED, name_inside};
use crate::container::{STEPS_PER_MEMBER, SideFile};
use crate::context::FileId;
use crate::error::bail;
use crate::source::Address;
use crate::{Limit, Result};

/// Each level is a round trip to a store, which may make up folders without end.
const DEEPEST: usize = 40;

impl Home {
    /// The subfolders of the folder at `path`, if that has been listed.
    pub(super) fn folders_in(&self, path: &str) -> Option<&[String]> {
        if path.is_empty() {
            self.is_listed.then_some(&*self.subfolders)
        } else {
            self.below.get(path).map(Vec::as_slice)
        }
    }

    /// Whether no listing so far rules out a folder at `path`.
    pub(super) fn may_have_folder(&self, mut path: &str) -> bool {
        while !path.is_empty() {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            if let Some(folders) = self.folders_in(parent) {
                return folders.binary_search_by(|each| each.as_str().cmp(name)).is_ok();
            }
            path = parent;
        }
        true
    }
}

impl Folder<'_> {
    /// Makes the files of `subfolder` part of the names, if there is such a folder.
    pub(crate) fn list_subfolder(&mut self, subfolder: &str) -> Result<()> {
        self.list_subfolders(&[subfolder])
    }

    /// As [`list_subfolder`](Self::list_subfolder), side by side. They may lie at any depth.
    pub(crate) fn list_subfolders(&mut self, subfolders: &[impl AsRef<str>]) -> Result<()> {
        self.list_paths(&self.paths(subfolders))
    }

    /// As [`list_subfolders`](Self::list_subfolders), with all that lies below them.
    #[cfg_attr(not(feature = "orbax"), allow(dead_code))]
    pub(crate) fn list_trees(&mut self, subfolders: &[impl AsRef<str>]) -> Result<()> {
        let (mut level, mut visited) = (self.paths(subfolders), HashSet::default());
        for _ in 0..DEEPEST {
            let Some(home) = self.home().filter(|_| !level.is_empty()) else { return Ok(()) };
            // Links can lead in circles. A folder that is passed over still gives its files by name.
            level.retain(|path| match home.address.join(path) {
                Address::Disk(path) => FileId::at(&path).is_some_and(|id| visited.insert(id)),
                Address::Store(..) => true,
            });
            self.list_paths(&level)?;
            let inner = |path: &String| {
                let names = self.home().and_then(|home| home.folders_in(path)).unwrap_or_default();
                names.iter().filter_map(|name| name_inside(&format!("./{path}/{name}"))).collect::<Vec<_>>()
            };
            level = level.iter().flat_map(inner).collect();
        }
        bail!(Unsupported, "its folders are nested more than {DEEPEST} deep")
    }

    /// The folders right here, by name. There are none if it cannot be listed.
    #[cfg_attr(not(feature = "orbax"), allow(dead_code))]
    pub(crate) fn inner_folders(&mut self) -> Result<Vec<String>> {
        self.list_subfolder("")?;
        if let Some(home) = self.home() {
            return Ok(home.folders_in(self.prefix.trim_end_matches('/')).unwrap_or_default().to_vec());
        }
        let names: BTreeSet<_> = self.names().filter_map(|(_, name)| Some(name.split_once('/')?.0)).collect();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    fn paths(&self, subfolders: &[impl AsRef<str>]) -> Vec<String> {
        subfolders.iter().filter_map(|name| name_inside(&[&self.prefix, name.as_ref()].concat())).collect()
    }

    fn list_paths(&mut self, paths: &[String]) -> Result<()> {
        let Some(home) = self.home().filter(|home| home.is_listed) else { return Ok(()) };
        let is_new = |path: &&String| home.folders_in(path).is_none() && home.may_have_folder(path);
        let paths: Vec<_> = paths.iter().filter(is_new).collect();
        let listings = self.side_by_side(&paths, |path| {
            let entries = match home.address.join(path).list() {
                Err(error)
                    if error
                        .io_error()
                        .is_some_and(|cause| matches!(cause.kind(), NotFound | NotADirectory)) =>
                {
                    None
                }
                listed => listed?,
            };
            self.context.charge(Limit::Steps, STEPS_PER_MEMBER + entries.as_ref().map_or(0, Vec::len))?;
            Ok(entries)
        })?;
        let Listing::Files { files, home: Some(home) } = &mut self.listing else { return Ok(()) };
        for (path, entries) in paths.into_iter().zip(listings) {
            let (Some(entries), mut folders) = (entries, Vec::new()) else { continue };
            for entry in entries.into_iter().filter(|entry| !entry.name.starts_with(UNFINISHED)) {
                let Some(size) = entry.size else {
                    folders.push(entry.name);
                    continue;
                };
                let name = format!("{path}/{}", entry.name);
                Arc::make_mut(files)
                    .entry(name)
                    .or_insert_with(|| SideFile::at(&self.context, entry.address, size));
            }
            Arc::make_mut(&mut home.below).insert(path.clone(), folders);
        }
        Ok(())
    }
}
