//! Maps a file, to lend its bytes and to ask about its pages. Advice only affects speed, so failures are ignored.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, MmapOptions};

/// The unit in which files are cached, and a multiple of every disk's block.
pub(crate) const PAGE: usize = 4 << 10;

/// How many files the process may have open. Outside Linux this is the lowest usual limit, which is macOS's.
pub(super) fn descriptor_limit() -> usize {
    #[cfg(target_os = "linux")]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call writes only to `limit`.
        if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) } == 0 {
            return limit.rlim_cur.try_into().unwrap_or(usize::MAX);
        }
    }
    256
}

pub(super) struct Map {
    map: Mmap,
    bytes_lent: AtomicUsize,
}

impl Map {
    pub(super) fn new(file: &File, len: usize) -> io::Result<Self> {
        // SAFETY: the map is read-only, and sound as long as nobody changes the file while its bytes are lent.
        // No program can enforce that, so `OpenOptions::mmap` states it as the borrower's duty.
        let map = unsafe { MmapOptions::new().len(len).map(file) }?;
        Ok(Self { map, bytes_lent: AtomicUsize::new(0) })
    }

    /// Whether no page of `range` is in the system's cache. Touches none of them.
    #[cfg(target_os = "linux")]
    pub(super) fn is_uncached(&self, range: Range<usize>) -> bool {
        let page = rustix::param::page_size();
        let pages = &self.map[range.start / page * page..range.end];
        let mut states = vec![0u8; pages.len().div_ceil(page)];
        // SAFETY: `pages` starts at a page of our map, and `states` has a byte for each of its pages.
        let failed =
            unsafe { libc::mincore(pages.as_ptr().cast_mut().cast(), pages.len(), states.as_mut_ptr()) };
        failed == 0 && states.iter().all(|state| state & 1 == 0)
    }

    /// A program that has borrowed a sixth of a file will likely touch it all, unlike one rank of eight. From
    /// then on page faults fetch 4 MiB at a time, which reads a cold file about as fast as `read` does.
    pub(super) fn note_lent(&self, len: usize) {
        let threshold = self.map.len() / 6;
        let is_below = self.bytes_lent.load(Relaxed) <= threshold;
        if is_below && self.bytes_lent.fetch_add(len, Relaxed).saturating_add(len) > threshold {
            #[cfg(target_os = "linux")]
            let _ = self.map.advise(memmap2::Advice::HugePage);
        }
    }

    /// Starts reading `range` from the disk into the system's cache. Touches none of it.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(super) fn prefetch(&self, range: Range<usize>) {
        #[cfg(unix)]
        {
            // Linux cuts each request down to its read-ahead window, which is at least this large.
            const STEP: usize = 128 << 10;
            for start in range.clone().step_by(STEP) {
                let _ = self.map.advise_range(memmap2::Advice::WillNeed, start, STEP.min(range.end - start));
            }
        }
    }
}

impl AsRef<[u8]> for Map {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}
