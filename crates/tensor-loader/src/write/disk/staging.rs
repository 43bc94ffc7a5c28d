//! New files under temporary names, until all are complete.

use std::fs::{self, File, Permissions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempPath;

use super::calls;
use super::exchange::Exchange;
use super::writeback::EagerFile;
use crate::Notice;
use crate::source::folder_of;
use crate::{Error, Result};

/// Dropping it before [`commit`](Self::commit) removes all that it made.
pub(in crate::write) struct Staging<'s> {
    /// Each target, with its temporary name once it has one.
    files: Vec<(PathBuf, Option<TempPath>)>,
    replaced: &'s [PathBuf],
    /// The file that was created last, and its position. Only that one is open, however many shards there are.
    open: Option<(Arc<File>, usize)>,
    made_folders: Vec<PathBuf>,
}

impl<'s> Staging<'s> {
    /// Both lists are in the order that an [`Exchange`] needs.
    pub(in crate::write) fn new(targets: impl Iterator<Item = PathBuf>, replaced: &'s [PathBuf]) -> Self {
        let files = targets.map(|target| (target, None)).collect();
        Self { files, replaced, open: None, made_folders: Vec::new() }
    }

    /// Starts the target at `position`, which will have `least_len` bytes or more. The one before is complete.
    /// `copied` are the permissions of the file that it is a copy of.
    pub(in crate::write) fn create(
        &mut self,
        position: usize,
        least_len: u64,
        copied: Option<&Permissions>,
    ) -> Result<EagerFile> {
        self.close()?;
        let target = self.files[position].0.clone();
        // A shard that replaces no file of its name takes its permissions from the old model.
        let old = [&target].into_iter().chain(self.replaced.first()).find_map(|old| old.metadata().ok());
        let old = old.map(|old| old.permissions());
        let (file, temporary) = self
            .make_folder(folder_of(&target))
            .and_then(|()| calls::create_temporary(folder_of(&target), old, copied.cloned()))
            .map_err(|cause| Error::io(cause).in_file(Some(&target)))?;
        calls::reserve(&file, least_len);
        self.files[position].1 = Some(temporary);
        Ok(EagerFile::new(self.open.insert((Arc::new(file), position)).0.clone()))
    }

    fn close(&mut self) -> Result<()> {
        // A rename can reach the disk before the data, and after a power cut the file would then read as zeros.
        let Some((file, position)) = self.open.take() else { return Ok(()) };
        calls::sync(&file).map_err(|cause| Error::io(cause).in_file(Some(&self.files[position].0)))
    }

    fn make_folder(&mut self, folder: &Path) -> io::Result<()> {
        let is_missing =
            |folder: &&Path| !folder.as_os_str().is_empty() && folder.symlink_metadata().is_err();
        let missing: Vec<_> = folder.ancestors().take_while(is_missing).collect();
        for folder in missing.into_iter().rev() {
            match fs::create_dir(folder) {
                Ok(()) => self.made_folders.push(folder.to_owned()),
                Err(_) if folder.is_dir() => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }

    /// Puts the new files in the place of the old ones. Says so if those could not be deleted.
    pub(in crate::write) fn commit(mut self, overwrite: bool) -> Result<Option<Notice>> {
        self.close()?;
        let new =
            self.files.iter().filter_map(|(target, temporary)| Some((&**temporary.as_ref()?, &**target)));
        let exchange = Exchange { old: self.replaced, new: new.collect() };
        let leftovers = exchange.run(&mut |from, to| {
            if overwrite { fs::rename(from, to) } else { calls::rename_unless_taken(from, to) }
        })?;
        self.files
            .iter_mut()
            .filter_map(|(_, temporary)| temporary.as_mut())
            .for_each(|moved| moved.disable_cleanup(true));
        self.made_folders.clear();
        Ok(leftovers)
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.open = None;
        self.files.clear();
        // The caller is already returning an error, so failures of the clean-up are ignored.
        self.made_folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}
