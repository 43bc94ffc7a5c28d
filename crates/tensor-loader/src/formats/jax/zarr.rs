//! A zarr array as a grid of chunks.

use std::sync::Arc;

use orbax_format::zarr::{Compression, Header, Sharding, positions};

use super::keys::{Keys, Place};

use crate::container::Folder;
use crate::context::Context;
use crate::error::bail;
use crate::offsets::{FileRange, capped};
use crate::source::Storage;
use crate::view::grid::{Chunk, ChunkCodec, Grid, Streamer};
use crate::view::{Encoding, Stored, View, dims, row_major_strides};
use crate::{DType, Error, Limit, Result};

/// The variants of a chunk: its compressed elements, or a shard with nothing but those and its index.
const BARE: u32 = 0;
const WITH_INDEX: u32 = 1;
/// A larger chunk may be streamed, which leaves no room for an index.
const LARGEST_WITH_INDEX: usize = 2 << 20;
/// Looking a chunk up is about as much work as this many steps, and one more for each 16 bytes of its key.
const STEPS_PER_CHUNK: usize = 4;

struct Codec {
    compression: Compression,
    sharding: Option<Sharding>,
}

impl ChunkCodec for Codec {
    fn decode(&self, variant: u32, mut stored: &[u8], out: &mut [u8]) -> Result<()> {
        if let Some(sharding) = self.sharding.as_ref().filter(|_| variant == WITH_INDEX) {
            let (shard, len) = (stored, stored.len() as u64);
            let part = |range: std::ops::Range<u64>| &shard[range.indices()];
            let chunks = sharding.split(len).and_then(|(index, _)| sharding.parse_index(part(index), len));
            let Some(only) = chunks.map_err(Error::malformed)?.pop().flatten() else {
                bail!(Malformed, "the shard has data, but its index says that it is missing");
            };
            stored = part(only);
        }
        self.compression.decode(stored, out).map_err(Error::malformed)
    }

    fn is_plain(&self, variant: u32) -> bool {
        variant == BARE && self.compression == Compression::None
    }

    fn streamer(&self, variant: u32) -> Option<Streamer> {
        match (variant, self.compression) {
            (BARE, Compression::Zstd) => Some(|packed| Compression::Zstd.reader(packed)),
            (BARE, Compression::Gzip) => Some(|packed| Compression::Gzip.reader(packed)),
            (BARE, Compression::Zlib) => Some(|packed| Compression::Zlib.reader(packed)),
            _ => None,
        }
    }
}

/// Where a tree's arrays lie.
pub(super) struct Arrays<'a, 'z> {
    pub(super) context: Arc<Context>,
    pub(super) folder: &'a mut Folder<'z>,
    pub(super) keys: Keys,
    /// Whether an absent chunk is lost. Otherwise it holds the fill value.
    pub(super) are_complete: bool,
}

/// What lies under each key of an array, by its position in the grid.
type Values = Vec<(Vec<u64>, Place)>;

impl Arrays<'_, '_> {
    pub(super) fn get(&mut self, key: &str) -> Result<Option<Place>> {
        self.keys.get(self.folder, key)
    }

    fn values(&mut self, name: &str, header: &Header) -> Result<Values> {
        let (grid, key) =
            (header.grid(), |position: &[u64]| format!("{name}/{}", header.chunk_key(position)));
        let count = capped(grid.iter().product());
        let steps = STEPS_PER_CHUNK + grid.len() + name.len() / 16;
        // A file that is found raises the limit, so the chunks are paid for as they come.
        self.keys.prepare(
            self.folder,
            &self.context,
            count,
            positions(&grid).map(|position| key(&position)),
        )?;
        let mut values = Vec::new();
        for position in positions(&grid) {
            self.context.charge(Limit::Steps, steps)?;
            let key = key(&position);
            match self.get(&key)? {
                Some(place) => values.push((position, place)),
                None if self.are_complete => bail!(Malformed, "the chunk {key:?} is missing"),
                None => {}
            }
        }
        Ok(values)
    }

    pub(super) fn view(&mut self, name: &str, header: &Header, dtype: DType) -> Result<View> {
        let (shape, sharding) = (dims(header.shape())?, header.sharding().cloned());
        let background = View::repeating(&self.context, dtype, &shape, header.fill_value())?;
        if shape.contains(&0) {
            return Ok(background);
        }
        let chunk_shape = dims(sharding.as_ref().map_or(header.chunk_shape(), Sharding::chunk_shape))?;
        let mut grid = Grid::new(dtype, &shape, &chunk_shape)?;
        (grid.big_endian, grid.background) =
            (header.is_big_endian(), (!self.are_complete).then_some(background));
        let (values, counts) = (self.values(name, header)?, grid.counts().to_vec());
        let codec = Arc::new(Codec { compression: header.compression(), sharding: sharding.clone() });
        if let Some(sharding) = sharding.filter(|sharding| sharding.grid().iter().any(|&cells| cells > 1)) {
            return grid.view(&self.context, codec, move || inner_chunks(&values, &sharding, &counts));
        }
        let mut chunks = Vec::new();
        for (position, place) in values {
            let Some((variant, Place { file, range })) = codec.only_chunk(place, grid.chunk_len)? else {
                continue;
            };
            chunks.extend(number(&position, &counts).map(|number| Chunk {
                number,
                storage: file,
                range,
                variant,
            }));
        }
        match &*chunks {
            [only] if codec.is_plain(only.variant) && shape == chunk_shape && !only.storage.is_packed() => {
                plain(&grid, only)
            }
            _ => grid.view(&self.context, codec, move || Ok(chunks.clone())),
        }
    }
}

impl Codec {
    /// The one chunk in a key's value, with its variant. Reading a shard's index first would cost a request.
    fn only_chunk(&self, value: Place, chunk_len: usize) -> Result<Option<(u32, Place)>> {
        let Some(sharding) = &self.sharding else { return Ok(Some((BARE, value))) };
        let data = value.part(sharding.split(value.range.size()).map_err(Error::malformed)?.1);
        // Elements that fill all of the room, or a stream that must end with it, can lie nowhere else.
        let fills_shard = match self.compression {
            Compression::None => data.range.size() == chunk_len as u64,
            _ => chunk_len > LARGEST_WITH_INDEX,
        };
        if data.range.is_empty() {
            // A file that was cut can have this size too.
            return sharding
                .parse_index(&value.load()?, value.range.size())
                .map(|_| None)
                .map_err(Error::malformed);
        }
        Ok(Some(if fills_shard { (BARE, data) } else { (WITH_INDEX, value) }))
    }
}

/// An array that lies in its file as it is.
fn plain(grid: &Grid, chunk: &Chunk) -> Result<View> {
    if chunk.range.size() != grid.chunk_len as u64 {
        bail!(
            Malformed,
            "its chunk has {} bytes, and its shape needs {}",
            chunk.range.size(),
            grid.chunk_len
        );
    }
    let data = Place { file: chunk.storage.clone(), range: chunk.range.clone() }.region()?;
    let encoding = Encoding { big_endian: grid.big_endian, ..Encoding::default() };
    let stored = Stored { encoding, ..Stored::new(Storage::new(data), 0) };
    View::stored(grid.dtype, &grid.shape, &row_major_strides(&grid.shape), stored)
}

/// The row-major number of a cell. `None` if it lies outside the grid.
fn number(position: &[u64], counts: &[usize]) -> Option<usize> {
    let step = |number: usize, (&at, &count): (&u64, &usize)| {
        (capped(at) < count).then(|| number * count + capped(at))
    };
    position.iter().zip(counts).try_fold(0, step)
}

/// Reads the index of each shard.
fn inner_chunks(shards: &Values, sharding: &Sharding, counts: &[usize]) -> Result<Vec<Chunk>> {
    let index =
        |(_, shard): &(_, Place)| sharding.split(shard.range.size()).map(|(index, _)| shard.part(index));
    let indexes = shards.iter().map(index).collect::<Result<Vec<_>, _>>().map_err(Error::malformed)?;
    Place::expect(&indexes)?;
    let mut chunks = Vec::new();
    for ((outer, shard), index) in shards.iter().zip(indexes) {
        let ranges = sharding.parse_index(&index.load()?, shard.range.size()).map_err(Error::malformed)?;
        for (inner, range) in positions(sharding.grid()).zip(ranges) {
            let axes = outer.iter().zip(sharding.grid()).zip(inner);
            let position: Vec<_> = axes.map(|((outer, cells), inner)| outer * cells + inner).collect();
            // A shard at an edge has cells beyond the array.
            let (Some(number), Some(range)) = (number(&position, counts), range) else { continue };
            let Place { file, range } = shard.part(range);
            chunks.push(Chunk { number, storage: file, range, variant: BARE });
        }
    }
    Ok(chunks)
}
