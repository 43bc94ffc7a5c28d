//! Writes an npz, member by member.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use zipview::EntryOptions;

use super::keys::SUFFIX;
use crate::file::at_path;
use crate::save::Replacement;
use crate::{Array, Element, Error, ErrorKind, Header, Result};

/// An npy header's length is a multiple of this, so a stored member's data is aligned as well.
const ALIGNMENT: u16 = 64;

/// Writes an npz front to back, to any [`Write`]. It is complete only after [`NpzWriter::finish`].
///
/// Members are stored and aligned to 64 bytes unless [`compressed`](NpzWriter::compressed) is set.
#[derive(Debug)]
pub struct NpzWriter<W: Write> {
    zip: zipview::Writer<W>,
    is_compressed: bool,
    current: Option<OpenMember>,
    /// Declared after `zip`, so that the file is closed before it is deleted.
    replacement: Option<Replacement>,
}

#[derive(Debug)]
struct OpenMember {
    name: String,
    /// The bytes still to come, or `None` for a pickle.
    remaining: Option<u64>,
}

impl NpzWriter<BufWriter<File>> {
    /// Begins a new npz in a temporary file, which [`finish`](NpzWriter::finish) renames to `path`.
    ///
    /// # Errors
    ///
    /// If the temporary file cannot be created, or if `path` is not a regular file.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::replacing(path.as_ref(), |out| Ok(zipview::Writer::new(out)))
    }

    /// Begins with a copy of the npz at `path`, which [`finish`](NpzWriter::finish) renames over it.
    ///
    /// The original is never written to, so it survives any failure. Its members are not recompressed.
    ///
    /// # Errors
    ///
    /// If `path` is missing or no zip, or if copying fails.
    pub fn append(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::replacing(path, |out| Ok(zipview::Writer::extending(out, File::open(path)?)?))
    }

    fn replacing(
        path: &Path,
        begin: impl FnOnce(BufWriter<File>) -> Result<zipview::Writer<BufWriter<File>>>,
    ) -> Result<Self> {
        at_path(path, |path| {
            let replacement = Replacement::of(path)?;
            let zip = begin(BufWriter::with_capacity(64 << 10, replacement.file().try_clone()?))?;
            Ok(Self { zip, is_compressed: false, current: None, replacement: Some(replacement) })
        })
    }
}

impl<W: Write> NpzWriter<W> {
    /// Begins an empty npz in `out`.
    pub fn new(out: W) -> Self {
        Self { zip: zipview::Writer::new(out), is_compressed: false, current: None, replacement: None }
    }

    /// Sets whether the members to come are deflated, as by `numpy.savez_compressed`.
    #[must_use]
    pub fn compressed(self, is_compressed: bool) -> Self {
        Self { is_compressed, ..self }
    }

    /// Sets how many threads deflate large members. With 1, none is started. The default, 0, uses the
    /// rayon pool that the caller is in, or else a pool of the writer's own, never the global one.
    ///
    /// The output does not depend on it. Without the `parallel` feature it has no effect.
    #[must_use]
    pub fn threads(self, count: usize) -> Self {
        Self { zip: self.zip.threads(count), ..self }
    }

    /// Adds row-major `values` under `key`, without copying them.
    ///
    /// # Errors
    ///
    /// As [`NpzWriter::start`], or if the shape does not match the number of values.
    pub fn add<T: Element>(&mut self, key: &str, values: &[T], shape: &[usize]) -> Result<()> {
        let array = Array::from_values(values, shape).map_err(|error| error.in_member(&member_name(key)))?;
        self.start(key, array.header())?;
        Ok(self.write_all(array.data())?)
    }

    /// Starts a member of any type and order. Its data is then given through [`Write`].
    ///
    /// # Errors
    ///
    /// If the previous member lacks some of its data, or if writing fails. Also if `key` is taken, or
    /// differs from a taken one only by `.npy`, which NumPy cannot tell apart; the writer then
    /// remains usable.
    pub fn start(&mut self, key: &str, header: &Header) -> Result<()> {
        self.end_member()?;
        let name = member_name(key);
        if self.zip.contains(key) || self.zip.contains(&member_name(&name)) {
            let message = format!("duplicate name: NumPy would confuse the key {key:?} with an earlier one");
            return Err(Error::new(ErrorKind::DuplicateName, message).in_member(&name));
        }
        let options = if self.is_compressed {
            EntryOptions::deflated()
        } else {
            EntryOptions::stored().align(ALIGNMENT)
        };
        let size = header.data_offset() as u64 + header.data_len_u64().unwrap_or(0);
        self.zip.start(&name, options.size_hint(size))?;
        self.current = Some(OpenMember { name, remaining: header.data_len_u64() });
        header.write(&mut self.zip)
    }

    /// Writes the directory, flushes, renames the file if it was opened by path, and returns the
    /// underlying writer.
    ///
    /// # Errors
    ///
    /// If the last member lacks some of its data, or if writing fails or failed before.
    pub fn finish(mut self) -> Result<W> {
        self.end_member()?;
        let out = self.zip.finish()?;
        self.replacement.map_or(Ok(()), Replacement::commit)?;
        Ok(out)
    }

    fn end_member(&mut self) -> Result<()> {
        if let Some(OpenMember { name, remaining: Some(missing @ 1..) }) = &self.current {
            let message = format!("{missing} bytes of its data were never written");
            return Err(Error::new(ErrorKind::ShapeMismatch, message).in_member(name));
        }
        self.current = None;
        Ok(())
    }
}

/// Takes the data of the member that was [started](NpzWriter::start), and refuses any excess.
impl<W: Write> Write for NpzWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let OpenMember { name, remaining } = self
            .current
            .as_mut()
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "no npz member is started"))?;
        if let Some(remaining) = remaining {
            *remaining = remaining.checked_sub(bytes.len() as u64).ok_or_else(|| {
                let message =
                    format!("{} bytes were given, but its shape leaves room for {remaining}", bytes.len());
                Error::new(ErrorKind::ShapeMismatch, message).in_member(name)
            })?;
        }
        self.zip.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.zip.flush()
    }
}

fn member_name(key: &str) -> String {
    format!("{key}{SUFFIX}")
}
