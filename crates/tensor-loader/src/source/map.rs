//! Maps files, and tells the kernel how they will be read. Advice only affects speed, so failures are ignored.

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::Mmap;

pub(super) struct Map(Mmap);

impl Map {
    pub(super) fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only, and sound as long as nobody changes the file. No program can enforce
        // that, so `OpenOptions::mmap` states it as the caller's duty and offers a way without maps.
        unsafe { Mmap::map(file) }.map(Self)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Turns reading ahead off or on again.
    pub(super) fn set_scattered(&self, scattered: bool) {
        #[cfg(unix)]
        let _ = self.0.advise(if scattered { memmap2::Advice::Random } else { memmap2::Advice::Normal });
        #[cfg(not(unix))]
        let _ = scattered;
    }

    /// Starts reading `range` from the disk.
    pub(super) fn prefetch(&self, range: Range<usize>) {
        // Linux cuts each request down to its read-ahead window, which is at least this large.
        const STEP: usize = 128 << 10;
        for start in range.clone().step_by(STEP) {
            #[cfg(unix)]
            let _ = self.0.advise_range(memmap2::Advice::WillNeed, start, STEP.min(range.end - start));
            #[cfg(not(unix))]
            std::hint::black_box(self.0[start]);
        }
    }
}
