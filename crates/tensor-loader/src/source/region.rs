use std::fs::File;
use std::io::Read;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::map::Map;
use super::memory::Buffer;
use crate::context::Context;
use crate::error::bail;
use crate::{Error, Result};

/// Beyond this many files, an input keeps only their maps, so that shards cannot use up descriptors.
const MAX_OPEN_FILES: u64 = 32;

/// A shared range of bytes that keeps its owner alive.
#[derive(Clone)]
pub(crate) struct Region {
    owner: Arc<Owner>,
    range: Range<usize>,
}

struct Owner {
    bytes: Bytes,
    origin: Origin,
    context: Arc<Context>,
}

enum Origin {
    File(PathBuf),
    Caller,
    /// Inflated, decoded or loaded from the input.
    Derived,
}

enum Bytes {
    Mapped(Map),
    Held(Box<dyn AsRef<[u8]> + Send + Sync>),
}

impl Bytes {
    #[inline]
    fn all(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map.bytes(),
            Self::Held(owner) => (**owner).as_ref(),
        }
    }
}

impl Region {
    fn whole(context: &Arc<Context>, bytes: Bytes, origin: Origin) -> Self {
        let range = 0..bytes.all().len();
        Self { owner: Arc::new(Owner { bytes, origin, context: context.clone() }), range }
    }

    /// Bytes that were made from the input, and so do not count as input.
    pub(crate) fn held(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::whole(context, Bytes::Held(Box::new(owner)), Origin::Derived)
    }

    /// The caller's bytes.
    pub(crate) fn given(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        context.add_input(owner.as_ref().len());
        Self::whole(context, Bytes::Held(Box::new(owner)), Origin::Caller)
    }

    pub(super) fn of_scratch_file(context: &Arc<Context>, file: File) -> Result<Self> {
        Ok(Self::whole(context, Bytes::Mapped(Map::new(file, false).map_err(Error::io)?), Origin::Derived))
    }

    pub(crate) fn open(context: &Arc<Context>, path: &Path) -> Result<Self> {
        let bytes = Self::read_file(context, path).map_err(|error| error.in_file(Some(path)))?;
        Ok(Self::whole(context, bytes, Origin::File(path.to_owned())))
    }

    fn read_file(context: &Context, path: &Path) -> Result<Bytes> {
        // Asked first, because opening a pipe would wait for a writer.
        let kind = path.metadata().map_err(Error::io)?;
        if !kind.is_file() {
            let found = if kind.is_dir() { "a folder" } else { "a pipe or a device" };
            bail!(UnknownFormat, "this is {found}, not a regular file");
        }
        let mut file = File::open(path).map_err(Error::io)?;
        let len = usize::try_from(file.metadata().map_err(Error::io)?.len()).unwrap_or(usize::MAX);
        let earlier_files = context.add_input(len);
        if context.options.mmap {
            let map = Map::new(file, earlier_files < MAX_OPEN_FILES);
            return map.map(Bytes::Mapped).map_err(|cause| Error::io(cause).at("cannot map the file"));
        }
        let mut buffer = Buffer::zeroed(len)?;
        file.read_exact(buffer.as_mut()).map_err(Error::io)?;
        Ok(Bytes::Held(Box::new(buffer)))
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.owner.context
    }

    /// The file that holds these bytes as they are.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Origin::File(path) = &self.owner.origin { Some(path) } else { None }
    }

    /// Whether these bytes stand in the input as they are.
    pub(crate) fn is_input(&self) -> bool {
        !matches!(self.owner.origin, Origin::Derived)
    }

    /// The position of these bytes in their owner.
    pub(crate) fn start(&self) -> usize {
        self.range.start
    }

    /// The file behind a map, for reads that should not map its pages.
    pub(crate) fn file(&self) -> Option<&File> {
        if let Bytes::Mapped(map) = &self.owner.bytes { map.file.as_ref() } else { None }
    }

    /// The `len` bytes from `offset`, both of which a file merely claims.
    pub(crate) fn claim(&self, offset: usize, len: usize) -> Result<Self> {
        let available = self.range.len();
        match offset.checked_add(len) {
            Some(end) if end <= available => Ok(Self {
                owner: self.owner.clone(),
                range: self.range.start + offset..self.range.start + end,
            }),
            _ => bail!(
                Malformed,
                "truncated: {len} bytes at offset {offset} reach past the end at {available}"
            ),
        }
    }

    pub(crate) fn after(&self, offset: usize) -> Result<Self> {
        self.claim(offset, self.range.len().saturating_sub(offset))
    }

    /// Shares `part` if it was borrowed from this region, and copies it if it was decoded from it.
    pub(crate) fn share(&self, part: &[u8]) -> Self {
        let offset = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        self.claim(offset, part.len()).unwrap_or_else(|_| Self::held(self.context(), part.to_vec()))
    }

    /// Runs `list` without reading ahead, since it touches only a header here and there.
    pub(crate) fn scattered<T>(&self, list: impl FnOnce() -> T) -> T {
        let Bytes::Mapped(map) = &self.owner.bytes else { return list() };
        map.set_scattered(true);
        let listed = list();
        map.set_scattered(false);
        listed
    }

    pub(super) fn note_read(&self, len: usize) {
        if let Bytes::Mapped(map) = &self.owner.bytes {
            map.note_read(len);
        }
    }

    pub(crate) fn prefetch(&self, range: Range<usize>) {
        if let Bytes::Mapped(map) = &self.owner.bytes {
            map.prefetch(self.range.start + range.start..self.range.start + range.end);
        }
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.owner.bytes.all()[self.range.clone()]
    }
}

impl AsRef<[u8]> for Region {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
