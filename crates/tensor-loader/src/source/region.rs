use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::map::Map;
use super::memory::Buffer;
use super::ranged::{IsStopped, Ranged};
use super::traits::Source;
use crate::context::{Context, FileId};
use crate::error::{bail, error};
use crate::{Error, Result};

/// Beyond this many files, an input keeps only their maps, so that shards cannot use up descriptors.
const MAX_OPEN_FILES: u64 = 32;

/// A range of a file, which it keeps alive. Its bytes may be far away: `load` brings them.
#[derive(Clone)]
pub(crate) struct Region {
    owner: Arc<Owner>,
    range: Range<usize>,
}

struct Owner {
    contents: Contents,
    origin: Origin,
    /// Where the contents start in their file, if they are a fetched part of it.
    base: usize,
    context: Arc<Context>,
}

#[derive(Clone)]
enum Origin {
    File(PathBuf),
    Caller,
    /// Inflated, decoded or loaded from the input.
    Derived,
}

enum Contents {
    Mapped(Map),
    Held(Box<dyn AsRef<[u8]> + Send + Sync>),
    Ranged(Ranged),
}

impl Region {
    fn whole(context: &Arc<Context>, contents: Contents, origin: Origin, base: usize) -> Self {
        let len = match &contents {
            Contents::Mapped(map) => map.bytes().len(),
            Contents::Held(owner) => (**owner).as_ref().len(),
            Contents::Ranged(ranged) => ranged.len(),
        };
        Self { owner: Arc::new(Owner { contents, origin, base, context: context.clone() }), range: 0..len }
    }

    /// Bytes that were made from the input, and so do not count as input.
    pub(crate) fn held(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::whole(context, Contents::Held(Box::new(owner)), Origin::Derived, 0)
    }

    /// The caller's bytes.
    pub(crate) fn given(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        context.add_input(owner.as_ref().len());
        Self::whole(context, Contents::Held(Box::new(owner)), Origin::Caller, 0)
    }

    pub(crate) fn of_source(
        context: &Arc<Context>,
        source: Box<dyn Source>,
        label: Option<PathBuf>,
    ) -> Result<Self> {
        let ranged = Ranged::new(source).map_err(|error| error.in_file(label.as_deref()))?;
        context.add_input(ranged.len());
        Ok(Self::whole(context, Contents::Ranged(ranged), label.map_or(Origin::Caller, Origin::File), 0))
    }

    pub(super) fn of_scratch_file(context: &Arc<Context>, file: File) -> Result<Self> {
        let map = Map::new(&file, None).map_err(Error::io)?;
        Ok(Self::whole(context, Contents::Mapped(map), Origin::Derived, 0))
    }

    pub(crate) fn open(context: &Arc<Context>, path: &Path) -> Result<Self> {
        let contents = Self::open_file(context, path).map_err(|error| error.in_file(Some(path)))?;
        Ok(Self::whole(context, contents, Origin::File(path.to_owned()), 0))
    }

    fn open_file(context: &Context, path: &Path) -> Result<Contents> {
        // Asked first, because opening a pipe would wait for a writer.
        let kind = path.metadata().map_err(Error::io)?;
        if !kind.is_file() {
            let found = if kind.is_dir() { "a folder" } else { "a pipe or a device" };
            bail!(UnknownFormat, "this is {found}, not a regular file");
        }
        let mut file = File::open(path).map_err(Error::io)?;
        let len = usize::try_from(file.metadata().map_err(Error::io)?.len()).unwrap_or(usize::MAX);
        context.note_opened(FileId::new(path, &kind));
        let earlier_files = context.add_input(len);
        if !context.options.mmap {
            let mut buffer = Buffer::zeroed(len)?;
            file.read_exact(buffer.as_mut()).map_err(Error::io)?;
            return Ok(Contents::Held(Box::new(buffer)));
        }
        match Map::new(&file, Some(path)) {
            Ok(map) if earlier_files < MAX_OPEN_FILES => Ok(Contents::Mapped(map.keeping(file))),
            Ok(map) => Ok(Contents::Mapped(map)),
            // Some network and FUSE file systems cannot map.
            #[cfg(unix)]
            Err(cause) if cause.raw_os_error() == Some(rustix::io::Errno::NODEV.raw_os_error()) => {
                Ranged::of_file(file, len).map(Contents::Ranged)
            }
            Err(cause) => Err(Error::io(cause).at("cannot map the file")),
        }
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

    /// The position of these bytes in their file.
    #[inline]
    pub(crate) fn start(&self) -> usize {
        self.owner.base + self.range.start
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    /// Equal for regions of one file, while they are alive.
    pub(crate) fn file_id(&self) -> usize {
        Arc::as_ptr(&self.owner).addr()
    }

    /// The whole file that these bytes lie in.
    pub(crate) fn file(&self) -> Self {
        let len = match &self.owner.contents {
            Contents::Ranged(ranged) => ranged.len(),
            _ => self.all().map_or(0, <[u8]>::len),
        };
        Self { owner: self.owner.clone(), range: 0..len }
    }

    pub(crate) fn map(&self) -> Option<&Map> {
        if let Contents::Mapped(map) = &self.owner.contents { Some(map) } else { None }
    }

    /// The caller's source, if these bytes must be asked for by range.
    pub(crate) fn source(&self) -> Option<&dyn Source> {
        self.ranged().map(Ranged::source)
    }

    fn ranged(&self) -> Option<&Ranged> {
        if let Contents::Ranged(ranged) = &self.owner.contents { Some(ranged) } else { None }
    }

    #[inline]
    fn all(&self) -> Option<&[u8]> {
        match &self.owner.contents {
            Contents::Mapped(map) => Some(map.bytes()),
            Contents::Held(owner) => Some((**owner).as_ref()),
            Contents::Ranged(_) => None,
        }
    }

    /// The bytes, if they are mapped or held.
    #[inline]
    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        self.all().map(|all| &all[self.range.clone()])
    }

    /// The `len` bytes from `offset`, both of which a file merely claims.
    pub(crate) fn claim(&self, offset: usize, len: usize) -> Result<Self> {
        let available = self.len();
        match offset.checked_add(len) {
            Some(end) if end <= available => Ok(self.part(offset..end)),
            _ => Err(error!(
                Malformed,
                "truncated: {len} bytes at offset {offset} reach past the end at {available}"
            )),
        }
    }

    pub(crate) fn after(&self, offset: usize) -> Result<Self> {
        self.claim(offset, self.len().saturating_sub(offset))
    }

    /// As much of `range` as lies within.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        let [start, end] = [range.start, range.end].map(|at| self.range.start + at.min(self.len()));
        Self { owner: self.owner.clone(), range: start..end }
    }

    /// A part that is in memory and covers `needed`, with as much around that as costs nothing.
    pub(super) fn bring(&self, needed: Range<usize>) -> Result<Self> {
        let Some(ranged) = self.ranged() else { return Ok(self.clone()) };
        let shift = |range: Range<usize>| self.range.start + range.start..self.range.start + range.end;
        let (start, part) = ranged.load(shift(needed)).map_err(|error| error.in_file(self.path()))?;
        let fetched =
            Self::whole(self.context(), Contents::Held(Box::new(part)), self.owner.origin.clone(), start);
        Ok(fetched.part(self.range.start.saturating_sub(start)..self.range.end - start))
    }

    /// Says that each of `ranges` is about to be loaded, so that they can be fetched together.
    pub(crate) fn expect(&self, ranges: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let Some(ranged) = self.ranged() else { return Ok(()) };
        ranged
            .keep(ranges.map(|range| self.part(range).range).collect())
            .map_err(|error| error.in_file(self.path()))
    }

    /// Fills each buffer from its offset on. A file is read rather than touched through its map, so one that
    /// was cut gives an error, and its pages do not count as ours.
    pub(crate) fn read(&self, ranges: Vec<(usize, &mut [u8])>, is_stopped: IsStopped<'_>) -> Result<()> {
        let ranges = ranges.into_iter().map(|(offset, out)| (self.range.start + offset, out));
        match &self.owner.contents {
            Contents::Mapped(map) => map.read(ranges).map_err(Error::io),
            Contents::Ranged(ranged) => ranged.read(ranges, is_stopped),
            Contents::Held(owner) => {
                ranges.for_each(|(offset, out)| {
                    out.copy_from_slice(&(**owner).as_ref()[offset..][..out.len()])
                });
                Ok(())
            }
        }
        .map_err(|error| error.in_file(self.path()))
    }

    /// Runs `list` without reading ahead, since it touches only a header here and there.
    pub(crate) fn scattered<T>(&self, list: impl FnOnce() -> T) -> T {
        let Some(map) = self.map() else { return list() };
        map.set_scattered(true);
        let listed = list();
        map.set_scattered(false);
        listed
    }
}
