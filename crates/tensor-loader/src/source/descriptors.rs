//! Keeps the files that were opened last open, and closes older ones, so that a process can hold any number.
//!
//! A file that is still open can be read after it was deleted or replaced. Any other is opened again by its path.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::map::descriptor_limit;
use crate::threads::lock;

const MOST_KEPT: usize = 4096;

/// Each has a lock of its own, and opening never waits for one: a forked child may have inherited it locked.
static SLOTS: [Mutex<Option<Arc<File>>>; MOST_KEPT] = [const { Mutex::new(None) }; MOST_KEPT];
/// Goes round the slots, so that the one it points to has been filled the longest.
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// One file's descriptor, for as long as that stays open.
pub(super) struct Descriptor(Mutex<Place>);

enum Place {
    InSlot(usize, Weak<File>),
    /// Only Unix is short of descriptors.
    Own(Arc<File>),
    Closed,
}

impl Descriptor {
    pub(super) fn new(file: File) -> Self {
        Self(Mutex::new(Place::find(Arc::new(file))))
    }

    /// `None` once it has been closed.
    pub(super) fn get(&self) -> Option<Arc<File>> {
        lock(&self.0).get()
    }

    /// A file that has to be opened again is kept like a new one, since opening is slow on a network.
    pub(super) fn get_or_open(&self, open: impl FnOnce() -> io::Result<File>) -> io::Result<Arc<File>> {
        self.get().map_or_else(
            || {
                let file = Arc::new(open()?);
                let place = Place::find(file.clone());
                let _earlier = std::mem::replace(&mut *lock(&self.0), place);
                Ok(file)
            },
            Ok,
        )
    }
}

impl Place {
    fn find(file: Arc<File>) -> Self {
        if !cfg!(unix) {
            return Self::Own(file);
        }
        let kept = (descriptor_limit() / 4).min(MOST_KEPT);
        // Free slots are tried first. A deleted file stays open, since it could not be opened again.
        for may_close in [false, true] {
            for _ in 0..kept {
                let index = NEXT.fetch_add(1, Relaxed) % kept;
                if let Ok(mut slot) = SLOTS[index].try_lock()
                    && slot.as_deref().is_none_or(|older| may_close && has_path(older))
                {
                    return Self::InSlot(index, Arc::downgrade(slot.insert(file)));
                }
            }
        }
        Self::Closed
    }

    fn get(&self) -> Option<Arc<File>> {
        match self {
            Self::InSlot(_, file) => file.upgrade(),
            Self::Own(file) => Some(file.clone()),
            Self::Closed => None,
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let (Self::InSlot(index, _), Some(ours)) = (&*self, self.get()) {
            lock(&SLOTS[*index]).take_if(|kept| Arc::ptr_eq(kept, &ours));
        }
    }
}

#[cfg(unix)]
fn has_path(file: &File) -> bool {
    file.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::nlink(&found) > 0)
}

#[cfg(not(unix))]
fn has_path(_file: &File) -> bool {
    true
}
