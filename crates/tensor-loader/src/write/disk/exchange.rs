//! Replaces the files of one model with those of another, so that files of both are never in place together.
//!
//! No system renames several files at once, and an index does not say which model its shards are of. So all old
//! files are first moved into a hidden folder, and only then do the new ones get their names. Whatever stops the
//! process in between leaves a part of one model, which does not open. An error undoes the steps so far.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::calls;
use crate::Notice;
use crate::source::folder_of;
use crate::{Error, Result};

pub(super) struct Exchange<'e> {
    /// In the order of removal: an index before its shards, so that a half removed model does not open.
    pub(super) old: &'e [PathBuf],
    /// Each temporary file and its final name, with shards before their index.
    pub(super) new: Vec<(&'e Path, &'e Path)>,
}

type Rename<'r> = &'r mut dyn FnMut(&Path, &Path) -> io::Result<()>;

impl Exchange<'_> {
    /// Gives a notice if the old files could not be deleted afterwards.
    pub(super) fn run(&self, rename: Rename<'_>) -> Result<Option<Notice>> {
        let Some(first) = self.old.first() else { return self.step_through(None, rename).map(|()| None) };
        if let ([old], &[(temporary, target)]) = (self.old, &self.new[..])
            && old == target
        {
            match rename(temporary, target) {
                // Windows replaces an open file only where the file system has POSIX semantics, but moves any
                // that was opened with `FILE_SHARE_DELETE`, as ours are. Some SMB servers replace no file.
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::AlreadyExists
                    ) => {}
                renamed => {
                    return renamed.map(|()| None).map_err(|cause| Error::io(cause).in_file(Some(target)));
                }
            }
        }

        let aside =
            tempfile::Builder::new().prefix(calls::HIDDEN).suffix(".old").tempdir_in(folder_of(first));
        let aside = aside.map_err(|cause| Error::io(cause).in_file(Some(first)))?.keep();
        if let Err(error) = self.step_through(Some(&aside), rename) {
            return Err(match fs::remove_dir(&aside) {
                Ok(()) => error,
                Err(_) => error.at(format_args!("files of the old model are now in {}", aside.display())),
            });
        }
        let undeleted =
            |cause| Notice::new(format!("the old files in {aside:?} could not be deleted: {cause}"));
        Ok(fs::remove_dir_all(&aside).err().map(undeleted))
    }

    fn step_through(&self, aside: Option<&Path>, rename: Rename<'_>) -> Result<()> {
        let away: Vec<_> = aside.map(|aside| self.places_in(aside)).unwrap_or_default();
        let leaving = self.old.iter().zip(&away).map(|(old, away)| (&**old, &**away));
        let steps: Vec<_> = leaving.chain(self.new.iter().copied()).collect();
        for (done, &(from, to)) in steps.iter().enumerate() {
            if let Some(aside) = aside.filter(|_| done == away.len()) {
                calls::sync_folder(folder_of(aside));
            }
            let Err(cause) = rename(from, to) else { continue };
            // Stop at the first rename that cannot be undone: undoing earlier ones would mix the two models.
            let _ = steps[..done].iter().rev().try_for_each(|&(from, to)| rename(to, from));
            let file = if done < away.len() { from } else { to };
            let is_taken = cause.kind() == io::ErrorKind::AlreadyExists;
            return Err(if is_taken { calls::exists(file) } else { Error::io(cause).in_file(Some(file)) });
        }
        Ok(())
    }

    /// Old files keep their names, so that a person can move them back. Those of a subfolder get a number too.
    fn places_in(&self, aside: &Path) -> Vec<PathBuf> {
        let place = |(position, old): (usize, &PathBuf)| {
            let name = old.file_name().unwrap_or_default();
            let is_beside = old.parent() == self.old[0].parent();
            if is_beside { aside.join(name) } else { aside.join(format!("{position}-{}", name.display())) }
        };
        self.old.iter().enumerate().map(place).collect()
    }
}
