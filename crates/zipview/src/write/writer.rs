//! The streaming zip writer.

use std::fmt;
use std::io::{self, Read, Seek, Write};

use super::EntryOptions;
use super::deflate::Deflater;
use super::directory::Directory;
use super::headers::{self, EntryHeaders, Totals};
use super::threads::Threads;
use crate::{Error, ErrorKind, Result};

/// From this size on, stored data is written while other threads take its checksum.
const OVERLAPPED_LEN: usize = 4 << 20;

/// Writes a zip archive front to back, to any [`Write`].
///
/// [`start`](Writer::start) an entry, write its bytes, and repeat; then call
/// [`finish`](Writer::finish), without which the output is no zip. Equal entries give equal bytes.
/// Wrap a file in a [`BufWriter`](io::BufWriter) if entries or writes are small.
///
/// Once the underlying writer has failed, every later call fails too.
pub struct Writer<W: Write> {
    out: Output<W>,
    current: Option<OpenEntry>,
    directory: Directory,
    threads: Threads,
    has_failed: bool,
}

struct OpenEntry {
    headers: EntryHeaders,
    data_start: u64,
    size: u64,
    crc: crc32fast::Hasher,
    deflater: Option<Deflater>,
}

impl<W: Write> Writer<W> {
    /// Begins an empty archive. Offsets count from the first byte written to `out`.
    pub fn new(out: W) -> Self {
        Self {
            out: Output { inner: out, position: 0 },
            current: None,
            directory: Directory::default(),
            threads: Threads::default(),
            has_failed: false,
        }
    }

    /// Begins an archive with the entries and comment of the zip `existing`, copied to `out` byte for
    /// byte. Only its directory is held in memory. `out` must not be the same file.
    ///
    /// # Errors
    ///
    /// If `existing` has no valid central directory, or if reading or writing fails.
    pub fn extending(out: W, mut existing: impl Read + Seek) -> Result<Self> {
        let (directory, body_len) = Directory::read(&mut existing)?;
        let mut writer = Self { directory, ..Self::new(out) };
        existing.rewind()?;
        // Bypassing the count lets the system copy from file to file by itself.
        writer.out.position = io::copy(&mut existing.take(body_len), &mut writer.out.inner)?;
        if writer.out.position != body_len {
            return Err(Error::new(
                ErrorKind::Truncated,
                "the zip to extend was truncated while it was copied",
            ));
        }
        Ok(writer)
    }

    /// Whether the archive already has an entry of exactly this name.
    pub fn contains(&self, name: &str) -> bool {
        self.directory.names.contains(name)
    }

    /// Sets how many threads deflate large entries. With 1, none is started. The default, 0, uses the
    /// rayon pool that the caller is in, or else a pool of the writer's own, never the global one.
    ///
    /// The output does not depend on it. Without the `parallel` feature it has no effect.
    #[must_use]
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = Threads::new(count);
        self
    }

    /// Ends the current entry, if any, and starts another.
    ///
    /// # Errors
    ///
    /// If writing fails. Also if the name is taken, has a NUL or over 65,535 bytes, or if the alignment
    /// is over 32,768; the writer then remains usable.
    pub fn start(&mut self, name: &str, options: EntryOptions) -> Result<()> {
        self.guarded(Self::end_entry)?;
        let headers = EntryHeaders::new(name, self.out.position, options)?;
        if !self.directory.names.insert(name.to_owned()) {
            let message = "duplicate name: the archive already has such an entry";
            return Err(Error::new(ErrorKind::DuplicateName, message).in_entry(name));
        }
        self.guarded(|writer| writer.out.write_all(&headers.local()))?;
        self.current = Some(OpenEntry {
            headers,
            data_start: self.out.position,
            size: 0,
            crc: crc32fast::Hasher::new(),
            deflater: options.is_deflated.then(Deflater::default),
        });
        Ok(())
    }

    /// Ends the current entry, writes the central directory, flushes, and returns the underlying writer.
    ///
    /// # Errors
    ///
    /// If writing fails, or failed before.
    pub fn finish(mut self) -> Result<W> {
        self.guarded(Self::end_entry)?;
        let Directory { headers, count, comment, .. } = &self.directory;
        let end = headers::end_records(*count, self.out.position, headers.len() as u64, comment);
        self.out.write_all(headers)?;
        self.out.write_all(&end)?;
        self.out.flush()?;
        Ok(self.out.inner)
    }

    fn end_entry(&mut self) -> io::Result<()> {
        let Some(entry) = self.current.take() else {
            return Ok(());
        };
        if let Some(deflater) = entry.deflater {
            deflater.finish(&self.threads, &mut self.out)?;
        }
        let packed_size = self.out.position - entry.data_start;
        let totals = Totals { crc: entry.crc.finalize(), size: entry.size, packed_size };
        self.out.write_all(&entry.headers.descriptor(totals))?;
        entry.headers.push_central(totals, &mut self.directory.headers);
        self.directory.count += 1;
        Ok(())
    }

    /// A step that fails leaves an unknown part of its bytes written, so nothing may follow it.
    fn guarded(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        if self.has_failed {
            return Err(io::Error::other("the zip is incomplete because an earlier write failed"));
        }
        step(self).inspect_err(|_| self.has_failed = true)
    }
}

/// Writes to the current entry. `flush` flushes the underlying writer, but ends no deflate block.
impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.guarded(|Self { out, current, threads, .. }| {
            let entry = current
                .as_mut()
                .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "no zip entry is started"))?;
            entry.size += bytes.len() as u64;
            if let Some(deflater) = &mut entry.deflater {
                entry.crc.update(bytes);
                return deflater.write(bytes, threads, out);
            }
            if bytes.len() < OVERLAPPED_LEN {
                entry.crc.update(bytes);
                return out.write_all(bytes);
            }
            let checksum = |piece: &&[u8]| {
                let mut crc = crc32fast::Hasher::new();
                crc.update(piece);
                crc
            };
            let pieces: Vec<_> = bytes.chunks(OVERLAPPED_LEN / 2).collect();
            threads
                .map_while(&pieces, checksum, || out.write_all(bytes))?
                .iter()
                .for_each(|crc| entry.crc.combine(crc));
            Ok(())
        })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.guarded(|writer| writer.out.flush())
    }
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("position", &self.out.position).finish_non_exhaustive()
    }
}

/// Counts what is written, in place of `Seek`.
struct Output<W> {
    inner: W,
    position: u64,
}

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.position += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
