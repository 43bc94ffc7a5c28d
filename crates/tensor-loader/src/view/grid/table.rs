//! The chunks of one grid, checked and sorted, and how each is read.

use std::ops::Range;

use super::{Chunk, ChunkCodec, Grid, Streamer};
use crate::error::bail;
use crate::source::{Framing, Packed, Storage, Unpacked};
use crate::view::window::{self, Window};
use crate::view::{Dims, row_major_strides};
use crate::{Error, Result};

/// A larger chunk is streamed, if its codec can do that.
const LARGEST_WHOLE: usize = if cfg!(test) { 4 << 10 } else { 16 << 20 };

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    Plain,
    /// Fetched and decoded at once.
    Whole,
    /// Its storage is the decoded chunk, which is fetched while it is decoded.
    Streamed,
}

pub(super) struct Table {
    chunks: Vec<(Chunk, Way)>,
    counts: Dims,
}

struct Stream {
    stored_len: u64,
    streamer: Streamer,
}

impl Framing for Stream {
    fn header_len(&self, _bytes: &[u8]) -> Result<usize> {
        Ok(0)
    }

    fn packed_len(&self) -> Option<u64> {
        Some(self.stored_len)
    }

    fn unpack<'p>(&self, packed: Packed<'p>) -> Unpacked<'p> {
        (self.streamer)(packed)
    }
}

impl Grid {
    /// Bytes of the chunks that a row-major pass has begun and not yet finished.
    pub(super) fn band_len(&self) -> usize {
        let first_long =
            self.chunk_shape.iter().zip(&self.shape).position(|(&chunk, &len)| chunk.min(len) > 1);
        let across = first_long.map_or(1, |axis| self.counts()[axis + 1..].iter().product());
        self.chunk_len.saturating_mul(across)
    }

    /// Says that `error` concerns the chunk of this number.
    pub(super) fn in_chunk(&self, number: usize, error: Error) -> Error {
        let corner: Dims = self.bounds(number).iter().map(|range| range.start).collect();
        error.at(format_args!("chunk at {corner:?}"))
    }

    /// The part of the array that a chunk holds.
    pub(super) fn bounds(&self, mut number: usize) -> Window {
        let mut bounds = window::whole(&self.shape);
        for (range, &chunk) in bounds.iter_mut().zip(&self.chunk_shape).rev() {
            let count = range.end.div_ceil(chunk);
            let start = number % count * chunk;
            (number, *range) = (number / count, start..range.end.min(start.saturating_add(chunk)));
        }
        bounds
    }

    /// The cells that a window touches.
    pub(super) fn cells(&self, window: &[Range<usize>]) -> Window {
        let along = |(range, chunk): (&Range<usize>, &usize)| range.start / chunk..range.end.div_ceil(*chunk);
        window.iter().zip(&self.chunk_shape).map(along).collect()
    }
}

impl Table {
    pub(super) fn new(grid: &Grid, codec: &dyn ChunkCodec, mut chunks: Vec<Chunk>) -> Result<Self> {
        let counts = grid.counts();
        let cells: usize = counts.iter().product();
        chunks.sort_unstable_by_key(|chunk| chunk.number);
        if chunks.last().is_some_and(|last| last.number >= cells)
            || chunks.windows(2).any(|pair| pair[0].number == pair[1].number)
        {
            bail!(Malformed, "a chunk is listed twice, or lies outside the shape {:?}", grid.shape);
        }
        if chunks.len() < cells && grid.background.is_none() {
            let missing = (0..chunks.len()).find(|&at| chunks[at].number != at).unwrap_or(chunks.len());
            return Err(grid.in_chunk(missing, Error::malformed("it is missing")));
        }
        // Many smaller chunks side by side take as much memory as one large one.
        let is_large = grid.chunk_len > LARGEST_WHOLE
            || grid.chunk_len > LARGEST_WHOLE / 8 && grid.band_len() > 4 * LARGEST_WHOLE;
        let streams = is_large && grid.is_dense();
        let prepare = |chunk: Chunk| {
            let number = chunk.number;
            prepared(grid, codec, chunk, streams).map_err(|error| grid.in_chunk(number, error))
        };
        Ok(Self { chunks: chunks.into_iter().map(prepare).collect::<Result<_>>()?, counts })
    }

    fn among(&self, numbers: Range<usize>) -> &[(Chunk, Way)] {
        let rest = &self.chunks[self.chunks.partition_point(|(chunk, _)| chunk.number < numbers.start)..];
        &rest[..rest.partition_point(|(chunk, _)| chunk.number < numbers.end)]
    }

    /// The chunks in these cells, in order. The work does not grow with cells that are empty.
    pub(super) fn within(&self, cells: &[Range<usize>]) -> Vec<&(Chunk, Way)> {
        let strides = row_major_strides(&self.counts);
        let number = |corner: fn(&Range<usize>) -> usize| -> usize {
            cells.iter().zip(&strides).map(|(range, stride)| corner(range) * stride).sum()
        };
        let candidates = self.among(number(|range| range.start)..number(|range| range.end - 1) + 1);
        if window::count(cells) < candidates.len() {
            return window::runs(cells, &self.counts).flat_map(|run| self.among(run)).collect();
        }
        let is_within = |number: usize| {
            let mut axes = cells.iter().zip(&strides).zip(&self.counts);
            axes.all(|((range, stride), count)| range.contains(&(number / stride % count)))
        };
        candidates.iter().filter(|(chunk, _)| is_within(chunk.number)).collect()
    }
}

fn prepared(grid: &Grid, codec: &dyn ChunkCodec, chunk: Chunk, streams: bool) -> Result<(Chunk, Way)> {
    let (Range { start, end }, available) = (chunk.range.clone(), chunk.storage.len());
    let chunk_len = grid.chunk_len as u64;
    if start > end || end > available {
        bail!(Malformed, "truncated: its bytes {start}..{end} reach past the end at {available}");
    }
    if codec.is_plain(chunk.variant) {
        if end - start != chunk_len {
            bail!(Malformed, "it has {} bytes, and its shape needs {}", end - start, grid.chunk_len);
        }
        return Ok((chunk, Way::Plain));
    }
    let Some(streamer) = codec.streamer(chunk.variant).filter(|_| streams) else {
        return Ok((chunk, Way::Whole));
    };
    let stored = chunk.storage.region()?.claim(start, end - start)?;
    let storage = Storage::framed(stored, chunk_len, Stream { stored_len: end - start, streamer });
    Ok((Chunk { storage, range: 0..chunk_len, ..chunk }, Way::Streamed))
}
