use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

/// What a file reads at once, since most fields are a few bytes long.
const LOOK_AHEAD: u64 = 4 << 10;

/// Bytes that are read by position. It is implemented for `&[u8]` and by [`FileInput`].
pub trait Input {
    /// The number of bytes.
    fn size(&self) -> u64;

    /// Exactly the `len` bytes from `offset` on. A [`Reader`](crate::Reader) asks for none past the end.
    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]>;

    /// Says that `ranges` are about to be read, so that a distant file can fetch them together.
    fn expect(&mut self, _ranges: &[Range<u64>]) -> io::Result<()> {
        Ok(())
    }
}

impl Input for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.get(offset..));
        rest.and_then(|rest| rest.get(..len)).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

/// A file, or anything else that can seek, as an [`Input`].
#[derive(Debug)]
pub struct FileInput<F> {
    file: F,
    size: u64,
    start: u64,
    window: Vec<u8>,
}

impl<F: Read + Seek> FileInput<F> {
    /// Asks `file` for its size.
    pub fn new(mut file: F) -> io::Result<Self> {
        Ok(Self { size: file.seek(SeekFrom::End(0))?, file, start: 0, window: Vec::new() })
    }
}

impl<F: Read + Seek> Input for FileInput<F> {
    fn size(&self) -> u64 {
        self.size
    }

    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        if offset < self.start || offset.saturating_add(len as u64) > self.start + self.window.len() as u64 {
            self.window.clear();
            self.start = self.file.seek(SeekFrom::Start(offset))?;
            self.file.by_ref().take(LOOK_AHEAD.max(len as u64)).read_to_end(&mut self.window)?;
        }
        let rest = &self.window[(offset - self.start) as usize..];
        rest.get(..len).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}
