//! The data files of a distributed checkpoint, in which each chunk is a whole checkpoint.

use foldhash::HashMap;
use pickle_vm::Value;

use super::require;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::error::{bail, error};
use crate::formats::open::Formats;
use crate::formats::python::attribute;
use crate::formats::python::scalars::size;
use crate::formats::ranks::numbers;
use crate::source::Region;
use crate::view::View;
use crate::{DType, Result};

/// The rank that wrote the data file of this name.
pub(super) fn writer_of(name: &str) -> Option<usize> {
    numbers(name, "__#_#.distcp").map(|[rank, _]| rank)
}

/// No two chunks share bytes, and none has zero strides. Insisting on both keeps assembling, which can go
/// byte by byte, in proportion to the files.
pub(super) struct DataFiles<'d, 'z> {
    folder: &'d mut Folder<'z>,
    formats: Formats,
    /// How many bytes of each file belong to chunks so far, by the file's storage.
    taken: HashMap<u64, usize>,
}

impl<'d, 'z> DataFiles<'d, 'z> {
    pub(super) fn new(folder: &'d mut Folder<'z>, formats: Formats) -> Self {
        Self { folder, formats, taken: HashMap::default() }
    }

    /// The chunk that an entry of the metadata's `storage_data` describes.
    pub(super) fn chunk(&mut self, place: Option<&Value<'_>>) -> Result<Chunk> {
        let Some(&place) = place else { bail!(Malformed, "a chunk is missing from the metadata") };
        let mut transforms =
            attribute(place, "transform_descriptors").and_then(Value::as_sequence).into_iter().flatten();
        let unpack: fn(&Region) -> Result<Region> = match (transforms.next(), transforms.next()) {
            (None, _) => |stored| Ok(stored.clone()),
            #[cfg(feature = "zstd")]
            (Some(only), None) if only == ZSTD => {
                |stored| crate::container::decompress_zstd(stored).map(Region::from)
            }
            #[cfg(not(feature = "zstd"))]
            (Some(only), None) if only == ZSTD => {
                return Err(crate::Error::disabled("a compressed chunk", "zstd"));
            }
            _ => bail!(Unsupported, "its chunks are transformed by something else than {ZSTD}"),
        };
        let name = require(place, "relative_path")?.as_str().unwrap_or_default();
        if let Some(rank) = writer_of(name).filter(|_| !self.folder.has(name)) {
            bail!(Malformed, "rank {rank} is missing its file {name:?}");
        }
        let (offset, len) =
            (size(require(place, "offset")?, "an offset")?, size(require(place, "length")?, "a length")?);
        let stored =
            self.take(name, offset, len).map_err(|error| error.at(format_args!("chunk in {name:?}")))?;
        Ok(Chunk { stored, unpack, formats: self.formats })
    }

    fn take(&mut self, name: &str, offset: usize, len: usize) -> Result<Region> {
        let file = self.folder.open(&[name])?;
        let (bytes, taken) = (file.region()?.claim(offset, len)?, self.taken.entry(file.id()).or_default());
        *taken += len;
        if *taken > file.len() {
            bail!(Malformed, "it overlaps another chunk");
        }
        Ok(bytes)
    }
}

const ZSTD: &str = "stream.zstd/1";

pub(super) struct Chunk {
    stored: Region,
    unpack: fn(&Region) -> Result<Region>,
    formats: Formats,
}

impl Chunk {
    /// Lists the value that it holds.
    pub(super) fn list(&self, builder: &mut Builder) -> Result<()> {
        self.formats.read(builder, &(self.unpack)(&self.stored)?)
    }

    /// The tensor that it holds, which must be as the metadata says.
    pub(super) fn open(&self, dtype: DType, shape: &[usize]) -> Result<View> {
        let open = || {
            let (bytes, mut builder) = ((self.unpack)(&self.stored)?, Builder::new(self.stored.context()));
            self.formats.read(&mut builder, &bytes)?;
            let fits = |view: &View| {
                view.dtype() == dtype && view.shape() == shape && view.byte_len() <= bytes.len()
            };
            let view = builder.finish().table.entries.first().map(|entry| entry.array.view.clone());
            view.filter(|view| fits(view) && view.as_stored().is_some()).ok_or_else(|| {
                error!(Malformed, "it does not hold {dtype} of shape {shape:?}, as the metadata says")
            })
        };
        open().map_err(|error| {
            error.at(format_args!("chunk at byte {}", self.stored.start())).in_file(self.stored.path())
        })
    }
}
