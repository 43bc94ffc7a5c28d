//! New files as uploads that nobody sees, until all are complete.
//!
//! No store changes several files at once. So the old ones are deleted before the first new one is shown, and
//! whatever stops the write in between leaves a part of one model, which does not open.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Listing, Uploads};
use crate::threads::try_map;
use crate::write::disk::exists;
use crate::{Error, Result};

/// Dropping it before [`commit`](Self::commit) discards all that it sent.
pub(in crate::write) struct Staging<'s> {
    listing: &'s Listing,
    uploads: Shared,
    replaced: &'s [PathBuf],
}

#[derive(Clone)]
struct Shared(Rc<RefCell<Box<dyn Uploads>>>);

impl<'s> Staging<'s> {
    /// `replaced` is in the order of removal.
    pub(in crate::write) fn new(listing: &'s Listing, replaced: &'s [PathBuf]) -> Self {
        Self { listing, uploads: Shared(Rc::new(RefCell::new(listing.store.uploads()))), replaced }
    }

    pub(in crate::write) fn create(&mut self, path: &Path, len: u64) -> Result<impl Write + use<>> {
        at(self.listing, path, |key| self.uploads.0.borrow_mut().start(key, len))?;
        Ok(self.uploads.clone())
    }

    /// The files of one wave are shown side by side, after those of the wave before.
    pub(in crate::write) fn commit(self, waves: &[Vec<&Path>], overwrite: bool) -> Result<()> {
        let new = waves.concat();
        let finished = self.uploads.0.borrow_mut().finish();
        finished.map_err(|cause| Error::io(cause).in_file(new.last().copied()))?;
        if !overwrite {
            // Sending may have taken hours.
            self.listing.forget();
            for path in &new {
                self.listing.size(path)?.map_or(Ok(()), |_| Err(exists(path)))?;
            }
        }
        let uploads = self.uploads.0.borrow();
        let (uploads, listing) = (&**uploads, self.listing);
        let publish = |path: &&Path| at(listing, path, |key| uploads.publish(key));
        let remove = |path: &Path| at(listing, path, |key| uploads.remove(key));
        if let [only] = new[..]
            && self.replaced.iter().all(|old| old == only)
        {
            return publish(&only);
        }

        let lost = |error: Error| error.at("the earlier model is no longer whole");
        for (done, old) in self.replaced.iter().enumerate() {
            remove(old).map_err(|error| if done > 0 { lost(error) } else { error })?;
        }
        for (done, wave) in waves.iter().enumerate() {
            let Err(error) = try_map(wave, listing.store.concurrency(), publish) else { continue };
            // A store that has just failed may fail again, and then the first error is the one to tell.
            let _ = waves[..=done].concat().into_iter().rev().try_for_each(remove);
            return Err(if self.replaced.is_empty() { error } else { lost(error) });
        }
        Ok(())
    }
}

fn at(listing: &Listing, path: &Path, work: impl FnOnce(&str) -> io::Result<()>) -> Result<()> {
    work(&listing.key_of(path)?).map_err(|cause| Error::io(cause).in_file(Some(path)))
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.borrow_mut().flush()
    }
}
