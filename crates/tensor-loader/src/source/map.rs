//! Maps files, and tells the kernel how they will be read. Advice only affects speed, so failures are ignored.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::Mmap;

pub(super) struct Map {
    map: Mmap,
    /// For reads that should not map the pages around them.
    pub(super) file: Option<File>,
    bytes_read: AtomicUsize,
}

impl Map {
    pub(super) fn new(file: File, keeps_file: bool) -> io::Result<Self> {
        // SAFETY: the map is read-only, and sound as long as nobody changes the file. No program can enforce
        // that, so `OpenOptions::mmap` states it as the caller's duty and offers a way without maps.
        let map = unsafe { Mmap::map(&file) }?;
        Ok(Self { map, file: keeps_file.then_some(file), bytes_read: AtomicUsize::new(0) })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Turns reading ahead off or on again.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(super) fn set_scattered(&self, scattered: bool) {
        #[cfg(unix)]
        let _ = self.map.advise(if scattered { memmap2::Advice::Random } else { memmap2::Advice::Normal });
        #[cfg(target_os = "linux")]
        if let Some(file) = &self.file {
            use rustix::fs::{Advice, fadvise};
            let _ = fadvise(file, 0, None, if scattered { Advice::Random } else { Advice::Normal });
        }
    }

    /// A program that has read a sixth of a file will likely read it all, unlike one rank of eight. From
    /// then on page faults fetch 4 MiB at a time, which reads a cold file about as fast as `read` does.
    pub(super) fn note_read(&self, len: usize) {
        let threshold = self.map.len() / 6;
        let is_below = self.bytes_read.load(Relaxed) <= threshold;
        if is_below && self.bytes_read.fetch_add(len, Relaxed).saturating_add(len) > threshold {
            #[cfg(target_os = "linux")]
            let _ = self.map.advise(memmap2::Advice::HugePage);
        }
    }

    /// Starts reading `range` from the disk.
    pub(super) fn prefetch(&self, range: Range<usize>) {
        // Linux cuts each request down to its read-ahead window, which is at least this large.
        const STEP: usize = 128 << 10;
        for start in range.clone().step_by(STEP) {
            #[cfg(unix)]
            let _ = self.map.advise_range(memmap2::Advice::WillNeed, start, STEP.min(range.end - start));
            #[cfg(not(unix))]
            std::hint::black_box(self.map[start]);
        }
    }
}
