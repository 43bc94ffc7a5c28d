//! Maps files, and tells the kernel how they will be read. Advice only affects speed, so failures are ignored.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::Mmap;

/// The unit in which files are cached, and a multiple of every disk's block.
pub(crate) const PAGE: usize = 4 << 10;

pub(crate) struct Map {
    map: Mmap,
    /// For reads that should not go through the map.
    file: Option<Arc<File>>,
    /// Where to open it again, and the device and inode by which to know it.
    #[cfg_attr(not(unix), allow(dead_code))]
    home: Option<(PathBuf, [u64; 2])>,
    bytes_read: AtomicUsize,
}

fn identity(file: &File) -> Option<[u64; 2]> {
    #[cfg(unix)]
    return file.metadata().ok().map(|found| {
        use std::os::unix::fs::MetadataExt;
        [found.dev(), found.ino()]
    });
    #[cfg(not(unix))]
    None
}

fn cut_short(offset: u64) -> io::Error {
    let message = format!("the file has become shorter since it was opened: byte {offset} is gone");
    io::Error::new(io::ErrorKind::UnexpectedEof, message)
}

#[cfg(unix)]
pub(super) fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    let last = offset + out.len().saturating_sub(1) as u64;
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
        .map_err(|cause| if cause.kind() == io::ErrorKind::UnexpectedEof { cut_short(last) } else { cause })
}

impl Map {
    pub(super) fn new(file: &File, path: Option<&Path>) -> io::Result<Self> {
        // SAFETY: the map is read-only, and sound as long as nobody changes the file. No program can enforce
        // that, so `OpenOptions::mmap` states it as the caller's duty and offers a way without maps.
        let map = unsafe { Mmap::map(file) }?;
        let home = path.and_then(|path| Some((path.to_owned(), identity(file)?)));
        Ok(Self { map, file: None, home, bytes_read: AtomicUsize::new(0) })
    }

    pub(super) fn keeping(self, file: File) -> Self {
        Self { file: Some(Arc::new(file)), ..self }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// `None` if the file has since been moved, replaced or deleted, or refuses the flags.
    #[cfg(unix)]
    fn reopen(&self, flags: rustix::fs::OFlags) -> Option<File> {
        use rustix::fs::{Mode, OFlags, open};
        let (path, known) = self.home.as_ref()?;
        // A pipe may have taken its place, and opening that would wait.
        let file = File::from(open(path, flags | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty()).ok()?);
        (identity(&file) == Some(*known)).then_some(file)
    }

    fn file(&self) -> Option<Arc<File>> {
        #[cfg(unix)]
        return self.file.clone().or_else(|| self.reopen(rustix::fs::OFlags::RDONLY).map(Arc::new));
        #[cfg(not(unix))]
        self.file.clone()
    }

    pub(super) fn read<'o>(&self, ranges: impl Iterator<Item = (usize, &'o mut [u8])>) -> io::Result<()> {
        #[cfg(unix)]
        if let Some(file) = self.file() {
            return { ranges }.try_for_each(|(offset, out)| read_at(&file, offset as u64, out));
        }
        ranges.for_each(|(offset, out)| out.copy_from_slice(&self.map[offset..][..out.len()]));
        Ok(())
    }

    /// Reads past the cache, and says whether the file system allowed that. The offset, the buffer's address
    /// and its length are multiples of [`PAGE`]; only the file's own bytes are written.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn read_direct(&self, offset: usize, out: &mut [u8]) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(file) = self.reopen(rustix::fs::OFlags::DIRECT) {
            let wanted = out.len().min(self.map.len() - offset);
            return rustix::io::pread(&file, out, offset as u64).is_ok_and(|len| len >= wanted);
        }
        false
    }

    /// Fails if the file no longer reaches `end`, where touching the map would kill the process.
    pub(crate) fn require(&self, end: usize) -> io::Result<()> {
        match self.file().map(|file| file.metadata()).transpose()? {
            Some(found) if found.len() < end as u64 => Err(cut_short(found.len())),
            _ => Ok(()),
        }
    }

    /// Whether no page of `range` is in the cache. Where that cannot be asked, the answer is no.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn is_cold(&self, range: Range<usize>) -> bool {
        #[cfg(target_os = "linux")]
        if !range.is_empty() {
            // One page settles it for a cached file, and is cheaper to ask about than all. To a process that
            // neither owns the file nor may write to it, Linux reports every page as cached.
            let middle = range.start + range.len() / 2;
            return if self.is_absent(middle..middle + 1) {
                self.is_absent(range)
            } else {
                self.would_wait(middle)
            };
        }
        false
    }

    #[cfg(target_os = "linux")]
    fn is_absent(&self, range: Range<usize>) -> bool {
        let page = rustix::param::page_size();
        let pages = &self.map[range.start / page * page..range.end];
        let mut states = vec![0u8; pages.len().div_ceil(page)];
        // SAFETY: `pages` starts at a page of our map, and `states` has a byte for each of its pages.
        let failed =
            unsafe { libc::mincore(pages.as_ptr().cast_mut().cast(), pages.len(), states.as_mut_ptr()) };
        failed == 0 && states.iter().all(|state| state & 1 == 0)
    }

    /// Whether reading this byte would wait for the disk. Asking may start to bring a few pages.
    #[cfg(target_os = "linux")]
    fn would_wait(&self, offset: usize) -> bool {
        use rustix::io::{Errno, ReadWriteFlags, preadv2};
        let read =
            |file| preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset as u64, ReadWriteFlags::NOWAIT);
        self.file().is_some_and(|file| read(file) == Err(Errno::AGAIN))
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

    /// A program that has touched a sixth of a file will likely touch it all, unlike one rank of eight. From
    /// then on page faults fetch 4 MiB at a time, which reads a cold file about as fast as `read` does.
    pub(super) fn note_read(&self, len: usize) {
        let threshold = self.map.len() / 6;
        let is_below = self.bytes_read.load(Relaxed) <= threshold;
        if is_below && self.bytes_read.fetch_add(len, Relaxed).saturating_add(len) > threshold {
            #[cfg(target_os = "linux")]
            let _ = self.map.advise(memmap2::Advice::HugePage);
        }
    }

    /// Starts reading `range` from the disk into the cache.
    pub(crate) fn prefetch(&self, range: Range<usize>) {
        // Linux cuts each request down to its read-ahead window, which is at least this large.
        const STEP: usize = 128 << 10;
        for start in range.clone().step_by(STEP) {
            #[cfg(unix)]
            let _ = self.map.advise_range(memmap2::Advice::WillNeed, start, STEP.min(range.end - start));
            #[cfg(not(unix))]
            std::hint::black_box(self.map[start]);
        }
    }

    /// Takes the pages of `range` out of this process. They stay in the cache.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(crate) fn release(&self, range: Range<usize>) {
        // SAFETY: the map is shared and read-only, so a page that is touched again has the same bytes.
        #[cfg(unix)]
        let _ = unsafe {
            self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len())
        };
    }
}
