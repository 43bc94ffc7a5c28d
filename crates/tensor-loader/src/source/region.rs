use std::any::Any;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::DiskFile;
use super::map::Map;
use super::memory::{ALIGNMENT, Buffer, zeroed_vec};
use super::ranged::{EDGE, IsStopped, LOOK_AHEAD, Ranged};
use super::traits::Source;
use crate::context::Context;
use crate::error::error;
use crate::offsets::{FileRange, capped};
use crate::{Error, Result};

/// So few bytes are still in the processor's cache once they have been copied.
const CACHED_STEP: usize = 256 << 10;

/// A range of a file, which it keeps alive. Its bytes need not be in memory: `load` brings them.
#[derive(Clone)]
pub(crate) struct Region {
    owner: Arc<Owner>,
    range: Range<u64>,
    /// The `Arc<Storage>` of the archive's entry that it lies in, if that has a CRC. Storages are made of regions, so
    /// the type is not named here.
    entry: Option<Arc<dyn Any + Send + Sync>>,
}

struct Owner {
    contents: Contents,
    origin: Origin,
    /// Where the contents start in their file, if they are a fetched part of it.
    base: u64,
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
    Disk(Box<DiskFile>),
    Held(Box<dyn AsRef<[u8]> + Send + Sync>),
    Ranged(Ranged),
}

impl Contents {
    fn len(&self) -> u64 {
        match self {
            Self::Disk(file) => file.len(),
            Self::Held(owner) => (**owner).as_ref().len() as u64,
            Self::Ranged(ranged) => ranged.len(),
        }
    }
}

impl Region {
    fn whole(context: &Arc<Context>, contents: Contents, origin: Origin, base: u64) -> Self {
        let len = contents.len();
        Self {
            owner: Arc::new(Owner { contents, origin, base, context: context.clone() }),
            range: 0..len,
            entry: None,
        }
    }

    /// Bytes that were made from the input, and so do not count as input.
    pub(crate) fn held(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::whole(context, Contents::Held(Box::new(owner)), Origin::Derived, 0)
    }

    /// The caller's bytes.
    pub(crate) fn given(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        context.add_input(owner.as_ref().len() as u64);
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

    /// `file` has no name, so nobody else can change it, and its map is as safe as memory.
    pub(super) fn of_scratch_file(context: &Arc<Context>, file: &File) -> Result<Self> {
        Ok(Self::held(context, Map::new(file, capped(file.metadata()?.len()))?))
    }

    pub(crate) fn open(context: &Arc<Context>, path: &Path) -> Result<Self> {
        let contents = Self::open_file(context, path).map_err(|error| error.in_file(Some(path)))?;
        Ok(Self::whole(context, contents, Origin::File(path.to_owned()), 0))
    }

    fn open_file(context: &Context, path: &Path) -> Result<Contents> {
        let file = DiskFile::open(path, context.options.mmap)?;
        context.note_opened(file.id().clone());
        context.add_input(file.len());
        if context.options.mmap {
            return Ok(Contents::Disk(Box::new(file)));
        }
        let mut buffer = Buffer::zeroed(capped(file.len()))?;
        file.read([(0, buffer.as_mut())].into_iter(), |_| {})?;
        Ok(Contents::Held(Box::new(buffer)))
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
    pub(crate) fn start(&self) -> u64 {
        self.owner.base + self.range.start
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.range.size()
    }

    /// Equal for regions of one file, while they are alive.
    pub(crate) fn file_id(&self) -> usize {
        Arc::as_ptr(&self.owner).addr()
    }

    /// The whole file that these bytes lie in.
    pub(crate) fn file(&self) -> Self {
        Self { owner: self.owner.clone(), range: 0..self.owner.contents.len(), entry: None }
    }

    pub(super) fn within(self, entry: impl Any + Send + Sync) -> Self {
        Self { entry: Some(Arc::new(entry)), ..self }
    }

    pub(super) fn entry<T: Any>(&self) -> Option<&T> {
        self.entry.as_deref()?.downcast_ref()
    }

    /// The file, if these bytes must be read from the file system.
    #[inline]
    pub(crate) fn disk(&self) -> Option<&DiskFile> {
        if let Contents::Disk(file) = &self.owner.contents { Some(file) } else { None }
    }

    /// The caller's source, if these bytes must be asked for by range.
    pub(crate) fn source(&self) -> Option<&dyn Source> {
        self.ranged().map(Ranged::source)
    }

    fn ranged(&self) -> Option<&Ranged> {
        if let Contents::Ranged(ranged) = &self.owner.contents { Some(ranged) } else { None }
    }

    /// The bytes, if they are in memory that nobody else can change.
    #[inline]
    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        let Contents::Held(owner) = &self.owner.contents else { return None };
        Some(&(**owner).as_ref()[self.range.indices()])
    }

    /// The bytes, if they are in memory or mapped.
    #[inline]
    pub(super) fn in_memory_or_map(&self) -> Option<&[u8]> {
        self.in_memory().or_else(|| Some(&self.disk()?.map()?.as_ref()[self.range.indices()]))
    }

    /// To be called before `len` bytes are lent from a map. Fails if the file has changed already.
    pub(super) fn prepare_loan(&self, len: u64) -> Result<()> {
        self.disk().and_then(DiskFile::map).inspect(|map| map.note_lent(capped(len)));
        self.require_unchanged()
    }

    /// Fails if the file has been written to, so that its map must not be lent.
    pub(super) fn require_unchanged(&self) -> Result<()> {
        let checked = self.disk().map_or(Ok(()), DiskFile::check_map);
        checked.map_err(|cause| Error::io(cause).in_file(self.path()))
    }

    /// The `len` bytes from `offset`, both of which a file merely claims.
    pub(crate) fn claim(&self, offset: u64, len: u64) -> Result<Self> {
        let available = self.len();
        match offset.checked_add(len) {
            Some(end) if end <= available => Ok(self.part(offset..end)),
            _ => Err(error!(
                Malformed,
                "truncated: {len} bytes at offset {offset} reach past the end at {available}"
            )),
        }
    }

    pub(crate) fn after(&self, offset: u64) -> Result<Self> {
        self.claim(offset, self.len().saturating_sub(offset))
    }

    /// As much of `range` as lies within.
    pub(crate) fn part(&self, range: Range<u64>) -> Self {
        let [start, end] = [range.start, range.end].map(|at| self.range.start + at.min(self.len()));
        Self { owner: self.owner.clone(), range: start..end, entry: self.entry.clone() }
    }

    /// A part that can be parsed and covers `needed`, with as much around that as costs nothing.
    pub(super) fn bring(&self, needed: Range<u64>) -> Result<Self> {
        let needed = self.part(needed).range;
        let fetched = match &self.owner.contents {
            Contents::Held(_) => return Ok(self.clone()),
            Contents::Disk(_) => {
                let end = (needed.end + LOOK_AHEAD).max(EDGE).min(self.range.end);
                // From an aligned offset, so that arrays within are as well aligned as in the file.
                self.file().part(needed.start - needed.start % ALIGNMENT as u64..end).copied()?
            }
            Contents::Ranged(ranged) => {
                let (start, bytes) = ranged.load(needed).map_err(|error| error.in_file(self.path()))?;
                self.in_same_file(Contents::Held(Box::new(bytes)), start)
            }
        };
        let start = fetched.start();
        Ok(fetched.part(self.range.start.saturating_sub(start)..self.range.end - start))
    }

    /// These bytes in memory of their own, unless they are in memory already.
    fn copied(&self) -> Result<Self> {
        if self.in_memory().is_some() {
            return Ok(self.clone());
        }
        let mut bytes = zeroed_vec(capped(self.len())).map_err(|error| error.in_file(self.path()))?;
        self.read(vec![(0, &mut bytes)], &|| false)?;
        Ok(self.in_same_file(Contents::Held(Box::new(bytes)), self.start()))
    }

    /// `contents` stand at `start` of the file that this region lies in.
    fn in_same_file(&self, contents: Contents, start: u64) -> Self {
        Self::whole(self.context(), contents, self.owner.origin.clone(), start)
    }

    /// Says that each of `ranges` is about to be loaded, so that they can be fetched together.
    pub(crate) fn expect(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<()> {
        let Some(ranged) = self.ranged() else { return Ok(()) };
        ranged
            .keep(ranges.map(|range| self.part(range).range).collect())
            .map_err(|error| error.in_file(self.path()))
    }

    /// Fills each buffer from its offset on. Never touches a map, and fails if the file has changed.
    pub(crate) fn read(&self, ranges: Vec<(u64, &mut [u8])>, is_stopped: IsStopped<'_>) -> Result<()> {
        let ranges = ranges.into_iter().map(|(offset, out)| (self.range.start + offset, out));
        match &self.owner.contents {
            Contents::Disk(file) => file.read(ranges, |_| {}).map_err(Error::io),
            Contents::Ranged(ranged) => ranged.read(ranges, is_stopped),
            Contents::Held(owner) => {
                ranges.for_each(|(offset, out)| {
                    out.copy_from_slice(&(**owner).as_ref()[capped(offset)..][..out.len()])
                });
                Ok(())
            }
        }
        .map_err(|error| error.in_file(self.path()))
    }

    /// Fills `out` from `offset` on, and shows it to `inspect` in order. Each part of a local file is shown
    /// right after it was copied, while it is in the processor's cache.
    pub(crate) fn read_inspecting(
        &self,
        offset: u64,
        out: &mut [u8],
        is_stopped: IsStopped<'_>,
        mut inspect: impl FnMut(&[u8]),
    ) -> Result<()> {
        let Some(file) = self.disk() else {
            return self.read(vec![(offset, &mut *out)], is_stopped).map(|()| inspect(out));
        };
        let steps = (self.range.start + offset..).step_by(CACHED_STEP).zip(out.chunks_mut(CACHED_STEP));
        file.read(steps, inspect).map_err(|cause| Error::io(cause).in_file(self.path()))
    }

    /// Runs `list` without reading ahead, since it reads only a header here and there.
    pub(crate) fn scattered<T>(&self, list: impl FnOnce() -> T) -> T {
        let Some(file) = self.disk() else { return list() };
        file.set_scattered(true);
        let listed = list();
        file.set_scattered(false);
        listed
    }
}
