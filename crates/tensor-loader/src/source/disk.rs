//! A file of the file system. Copies come from `pread`, and count only if the file is unchanged afterwards.
//! Its map is for lending bytes: touching that kills the process once the file has been cut.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::descriptors::Descriptor;
use super::map::Map;
use super::version::Version;
use crate::context::FileId;
use crate::error::bail;
use crate::offsets::{FileRange, capped};
use crate::{Error, Result};

pub(crate) struct DiskFile {
    /// Absolute, so that it can be opened again after the working directory has changed.
    path: PathBuf,
    len: u64,
    version: Version,
    descriptor: Descriptor,
    /// `None` if the system cannot map the file.
    map: Option<Map>,
}

impl DiskFile {
    pub(super) fn open(path: &Path, is_mapped: bool) -> Result<Self> {
        // Asked first, because opening a pipe would wait for a writer.
        let kind = path.metadata()?;
        if !kind.is_file() {
            let found = if kind.is_dir() { "a folder" } else { "a pipe or a device" };
            bail!(UnknownFormat, "this is {found}, not a regular file");
        }
        let file = File::open(path)?;
        let found = file.metadata()?;
        let (len, version) = (found.len(), Version::new(path, &found));
        version.let_clock_tick();
        let map = match is_mapped.then(|| Map::new(&file, capped(len))).transpose() {
            Ok(map) => map,
            Err(cause) if is_unmappable(&cause) => None,
            Err(cause) => return Err(Error::io(cause).at("cannot map the file")),
        };
        Ok(Self { path: std::path::absolute(path)?, len, version, descriptor: Descriptor::new(file), map })
    }

    pub(super) fn id(&self) -> &FileId {
        self.version.id()
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn map(&self) -> Option<&Map> {
        self.map.as_ref()
    }

    #[cfg(unix)]
    fn reopen(&self, flags: rustix::fs::OFlags) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags, open};
        // A pipe may have taken its place, and opening that would wait.
        let file = File::from(open(&self.path, flags | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())?);
        self.version.check_at(&self.path, &file.metadata()?).map(|()| file)
    }

    fn file(&self) -> io::Result<Arc<File>> {
        #[cfg(unix)]
        let reopen = || self.reopen(rustix::fs::OFlags::RDONLY);
        #[cfg(not(unix))]
        let reopen = || Err(io::ErrorKind::NotFound.into());
        self.descriptor.get_or_open(reopen)
    }

    /// Fills each buffer from its offset on, and shows it to `inspect` while it is in the processor's cache.
    pub(super) fn read<'o>(
        &self,
        mut ranges: impl Iterator<Item = (u64, &'o mut [u8])>,
        mut inspect: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let file = self.file()?;
        let read = ranges.try_for_each(|(offset, out)| read_at(&file, offset, out).map(|()| inspect(out)));
        // A write stamps the file before it alters a byte, so one check afterwards covers all that was read.
        self.version.check(&file.metadata()?).and(read)
    }

    /// Fails if the file is known to have changed. Its map stays good when its path leads elsewhere.
    pub(super) fn check_map(&self) -> io::Result<()> {
        let found = match self.descriptor.get() {
            Some(file) => Some(file.metadata()?),
            None => self.path.metadata().ok().filter(|found| FileId::new(&self.path, found) == *self.id()),
        };
        found.map_or(Ok(()), |found| self.version.check(&found))
    }

    /// Reads past the system's cache, and says whether that worked. The offset, the buffer's address and its
    /// length are multiples of [`PAGE`](super::PAGE); only the file's own bytes are written.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn read_direct(&self, offset: u64, out: &mut [u8]) -> bool {
        #[cfg(target_os = "linux")]
        if let Ok(file) = self.reopen(rustix::fs::OFlags::DIRECT) {
            let wanted = out.len().min(capped(self.len - offset));
            return rustix::io::pread(&file, out, offset).is_ok_and(|len| len >= wanted)
                && file.metadata().is_ok_and(|found| self.version.check(&found).is_ok());
        }
        false
    }

    /// Whether no page of `range` is in the system's cache. Where that cannot be asked, the answer is no.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn is_cold(&self, range: Range<u64>) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(map) = self.map().filter(|_| !range.is_empty()) {
            // One page settles it for a cached file, and is cheaper to ask about than all. To a process that
            // neither owns the file nor may write to it, Linux reports every page as cached.
            let middle = range.start + range.size() / 2;
            return if map.is_uncached((middle..middle + 1).indices()) {
                map.is_uncached(range.indices())
            } else {
                self.would_wait(middle)
            };
        }
        false
    }

    /// Whether reading this byte would wait for the disk. Asking may start to bring a few pages.
    #[cfg(target_os = "linux")]
    fn would_wait(&self, offset: u64) -> bool {
        use rustix::io::{Errno, ReadWriteFlags, preadv2};
        let read = |file| preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT);
        self.file().is_ok_and(|file| read(file) == Err(Errno::AGAIN))
    }

    /// Turns the system's reading ahead off or on again.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn set_scattered(&self, scattered: bool) {
        #[cfg(target_os = "linux")]
        if let Some(file) = self.descriptor.get() {
            use rustix::fs::{Advice, fadvise};
            let _ = fadvise(file, 0, None, if scattered { Advice::Random } else { Advice::Normal });
        }
    }

    /// Starts reading `range` from the disk into the system's cache.
    pub(crate) fn prefetch(&self, range: Range<u64>) {
        self.map.iter().for_each(|map| map.prefetch(range.indices()));
    }
}

/// Some network and FUSE file systems cannot map, nor can WASI, and 32 bits of addresses are soon used up.
fn is_unmappable(cause: &io::Error) -> bool {
    #[cfg(unix)]
    if cause.raw_os_error() == Some(rustix::io::Errno::NODEV.raw_os_error()) {
        return true;
    }
    cause.kind() == io::ErrorKind::Unsupported || usize::BITS < 64
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut out[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => done += len,
        }
    }
    Ok(())
}

#[cfg(not(any(unix, windows)))]
fn read_at(mut file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    use std::io::{Read, Seek};
    // Threads share the file's position.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = crate::threads::lock(&TURN);
    file.seek(io::SeekFrom::Start(offset)).and_then(|_| file.read_exact(out))
}
