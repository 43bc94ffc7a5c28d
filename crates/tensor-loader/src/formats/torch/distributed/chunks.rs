//! The data files of a distributed checkpoint, in which each chunk is a whole checkpoint.

#[cfg(feature = "zstd")]
mod compressed;

use std::sync::Arc;

use foldhash::HashMap;
use pickle_vm::Value;

use super::require;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::context::Context;
use crate::error::{bail, error};
use crate::formats::open::Formats;
use crate::formats::python::attribute;
use crate::formats::python::scalars::size_in_file;
use crate::formats::ranks::numbers;
use crate::source::Region;
use crate::view::View;
use crate::{DType, Error, Result};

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
    taken: HashMap<u64, u64>,
    #[cfg(feature = "zstd")]
    zstd: compressed::Zstd,
}

impl<'d, 'z> DataFiles<'d, 'z> {
    pub(super) fn new(folder: &'d mut Folder<'z>, formats: Formats) -> Self {
        Self {
            folder,
            formats,
            taken: HashMap::default(),
            #[cfg(feature = "zstd")]
            zstd: compressed::Zstd::default(),
        }
    }

    /// The chunk that an entry of the metadata's `storage_data` describes.
    pub(super) fn chunk(&mut self, place: Option<&Value<'_>>) -> Result<Chunk> {
        let Some(&place) = place else { bail!(Malformed, "a chunk is missing from the metadata") };
        let mut transforms =
            attribute(place, "transform_descriptors").and_then(Value::as_sequence).into_iter().flatten();
        let encoding = match (transforms.next(), transforms.next()) {
            (None, _) => Encoding::Plain,
            #[cfg(feature = "zstd")]
            (Some(only), None) if only == ZSTD => Encoding::Zstd(self.zstd.clone()),
            #[cfg(not(feature = "zstd"))]
            (Some(only), None) if only == ZSTD => {
                return Err(Error::disabled("a compressed chunk", "zstd"));
            }
            _ => bail!(Unsupported, "its chunks are transformed by something else than {ZSTD}"),
        };
        let name = require(place, "relative_path")?.as_str().unwrap_or_default();
        if let Some(rank) = writer_of(name).filter(|_| !self.folder.has(name)) {
            bail!(Malformed, "rank {rank} is missing its file {name:?}");
        }
        let (offset, len) = (
            size_in_file(require(place, "offset")?, "an offset")?,
            size_in_file(require(place, "length")?, "a length")?,
        );
        let stored =
            self.take(name, offset, len).map_err(|error| error.at(format_args!("chunk in {name:?}")))?;
        Ok(Chunk { stored, encoding, formats: self.formats })
    }

    fn take(&mut self, name: &str, offset: u64, len: u64) -> Result<Region> {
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

#[derive(Clone)]
enum Encoding {
    Plain,
    #[cfg(feature = "zstd")]
    Zstd(compressed::Zstd),
}

#[derive(Clone)]
pub(super) struct Chunk {
    stored: Region,
    encoding: Encoding,
    formats: Formats,
}

impl Chunk {
    /// Lists the value that it holds.
    pub(super) fn list(&self, builder: &mut Builder) -> Result<()> {
        self.formats.read(builder, &self.unpack(self.stored.context())?)
    }

    /// The tensor that it holds, which must be as the metadata says.
    pub(super) fn open(&self, dtype: DType, shape: &[usize]) -> Result<View> {
        match &self.encoding {
            Encoding::Plain => self.tensor(self.stored.context(), dtype, shape).map(|(view, _)| view),
            #[cfg(feature = "zstd")]
            Encoding::Zstd(zstd) => zstd.view(self, dtype, shape),
        }
    }

    #[cfg_attr(not(feature = "zstd"), allow(unused_variables))]
    fn unpack(&self, payer: &Arc<Context>) -> Result<Region> {
        match self.encoding {
            Encoding::Plain => Ok(self.stored.clone()),
            #[cfg(feature = "zstd")]
            Encoding::Zstd(_) => crate::container::decompress_zstd(payer, &self.stored).map(Region::from),
        }
    }

    /// Unpacks and parses it. Gives its tensor, and how many bytes it has once unpacked.
    fn tensor(&self, payer: &Arc<Context>, dtype: DType, shape: &[usize]) -> Result<(View, u64)> {
        let open = || {
            let (bytes, mut builder) = (self.unpack(payer)?, Builder::new(payer));
            self.formats.read(&mut builder, &bytes)?;
            let fits = |view: &View| {
                view.dtype() == dtype && view.shape() == shape && view.byte_len_u64() <= bytes.len()
            };
            let view = builder.finish().table.entries.first().map(|entry| entry.array.view.clone());
            let view = view.filter(|view| fits(view) && view.as_stored().is_some()).ok_or_else(|| {
                error!(Malformed, "it does not hold {dtype} of shape {shape:?}, as the metadata says")
            })?;
            Ok((view, bytes.len()))
        };
        open().map_err(|error| self.here(error))
    }

    fn here(&self, error: Error) -> Error {
        error.at(format_args!("chunk at byte {}", self.stored.start())).in_file(self.stored.path())
    }
}
