//! Fills the windows of a grid.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::cell::{Cell, Out};
use super::table::{Table, Way};
use super::{Chunk, ChunkCodec, Grid};
use crate::context::Context;
use crate::offsets::{FileRange, capped};
use crate::source::memory::zeroed_vec;
use crate::source::{Begun, Cached, Decoding, Fetched, Pass};
use crate::threads::{self, lock};
use crate::view::{Recipe, Run, Visit, window};
use crate::{Limit, Result};

/// A chunk that is asked for out of order more often than this is decoded whole, and held.
const MAX_PASSES: u32 = 2;

/// Smaller chunks are not worth a lock each.
const SMALLEST_APART: usize = if cfg!(test) { 0 } else { 16 << 10 };

type List = Box<dyn Fn() -> Result<Vec<Chunk>> + Send + Sync>;

pub(super) struct Chunked {
    grid: Grid,
    context: Arc<Context>,
    codec: Arc<dyn ChunkCodec>,
    list: List,
    table: Cached<Table>,
}

/// One call of `fill`.
struct Filling<'f, 'o> {
    window: &'f [Range<usize>],
    fetched: &'f Fetched<'f>,
    decoding: &'f Decoding,
    out: Out<'o>,
}

impl Chunked {
    pub(super) fn new(grid: Grid, context: Arc<Context>, codec: Arc<dyn ChunkCodec>, list: List) -> Self {
        Self { grid, context, codec, list, table: Cached::default() }
    }

    fn touched(&self, window: &[Range<usize>]) -> Result<Vec<&(Chunk, Way)>> {
        let table = self.table.get_or_make(|| Table::new(&self.grid, &*self.codec, (self.list)()?))?;
        Ok(table.within(&self.grid.cells(window)))
    }

    /// Says whether it did. Unless it `waits`, it leaves a chunk alone that another thread is decoding.
    fn take(&self, (chunk, way): &(Chunk, Way), filling: &Filling<'_, '_>, waits: bool) -> Result<bool> {
        let cell = Cell::new(&self.grid, chunk.number, filling.window);
        let taken = match way {
            Way::Plain => self.take_plain(chunk, &cell, filling).map(|()| true),
            _ if cell.len() == cell.available() => self.take_all(chunk, *way, &cell, filling).map(|()| true),
            _ => {
                let key = (std::ptr::from_ref(self).addr(), chunk.number);
                let sizes = (self.grid.chunk_len, self.grid.band_len());
                filling.decoding.resume(key, sizes, waits, |begun| {
                    self.take_part(chunk, *way, &cell, filling, begun)?;
                    begun.taken += cell.len();
                    Ok(begun.taken >= cell.available())
                })
            }
        };
        taken.map_err(|error| self.grid.in_chunk(chunk.number, error).in_file(chunk.storage.frame().path()))
    }

    fn take_plain(&self, chunk: &Chunk, cell: &Cell<'_>, filling: &Filling<'_, '_>) -> Result<()> {
        let stored = self.grid.stored(&chunk.storage, chunk.range.start);
        cell.put(&filling.out, |extent, out| stored.fill(self.grid.dtype, extent, filling.fetched, out))
    }

    fn take_all(&self, chunk: &Chunk, way: Way, cell: &Cell<'_>, filling: &Filling<'_, '_>) -> Result<()> {
        self.charge(chunk, cell, filling)?;
        if way == Way::Streamed {
            let mut pass = Pass::new(&chunk.storage)?;
            return cell.take_from_stream(&mut pass, &filling.out).and_then(|()| pass.finish());
        }
        if cell.takes_all_in_a_row() {
            return cell.put(&filling.out, |_, out| {
                self.decode(chunk, way, filling, out).map(|()| cell.to_little_endian(out))
            });
        }
        cell.take_from_decoded(&self.decoded(chunk, way, filling)?, &filling.out)
    }

    fn take_part(
        &self,
        chunk: &Chunk,
        way: Way,
        cell: &Cell<'_>,
        filling: &Filling<'_, '_>,
        begun: &mut Begun,
    ) -> Result<()> {
        let can_go_on = begun.pass.as_ref().is_some_and(|pass| pass.position() as u64 <= cell.extent().start);
        if begun.decoded.is_empty() && !can_go_on {
            self.charge(chunk, cell, filling)?;
            (begun.pass, begun.passes) = (None, begun.passes + 1);
            if way == Way::Streamed && begun.passes <= MAX_PASSES {
                begun.pass = Some(Pass::new(&chunk.storage)?);
            } else {
                begun.decoded = self.decoded(chunk, way, filling)?;
            }
        }
        match &mut begun.pass {
            Some(pass) => cell.take_from_stream(pass, &filling.out),
            None => cell.take_from_decoded(&begun.decoded, &filling.out),
        }
    }

    /// A tiny array can lie in huge chunks, and many chunks in the same bytes.
    fn charge(&self, chunk: &Chunk, cell: &Cell<'_>, filling: &Filling<'_, '_>) -> Result<()> {
        let stored_len =
            if chunk.storage.is_packed() { chunk.storage.frame().len() } else { chunk.range.size() };
        let unused = self.grid.chunk_len.max(capped(stored_len)) - cell.len();
        self.context.check(Limit::Expansion, filling.decoding.add_unused(&self.context, unused))
    }

    fn decoded(&self, chunk: &Chunk, way: Way, filling: &Filling<'_, '_>) -> Result<Vec<u8>> {
        let mut decoded = zeroed_vec(self.grid.chunk_len)?;
        self.decode(chunk, way, filling, &mut decoded).map(|()| decoded)
    }

    fn decode(&self, chunk: &Chunk, way: Way, filling: &Filling<'_, '_>, out: &mut [u8]) -> Result<()> {
        if way == Way::Streamed {
            let mut pass = Pass::new(&chunk.storage)?;
            return pass.read(0, out).and_then(|()| pass.finish());
        }
        self.codec.decode(chunk.variant, &filling.fetched.bytes(&chunk.storage, chunk.range.clone())?, out)
    }
}

impl Recipe for Chunked {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let chunks = self.touched(window)?;
        let has_gaps = chunks.len() < window::count(&self.grid.cells(window));
        if let Some(background) = self.grid.background.as_ref().filter(|_| has_gaps) {
            background.fill(window, fetched, out)?;
        }
        let own = Decoding::default();
        let decoding = fetched.decoding.unwrap_or(&own);
        let threads = decoding.threads_for(out.len());
        // A chunk is decoded into its place under the lock of its window, so threads need a window for each chunk.
        let cell = |(chunk, _): &&(Chunk, Way)| Cell::new(&self.grid, chunk.number, window);
        let is_shared = threads > 1 && self.grid.chunk_len > SMALLEST_APART;
        let cells: Vec<_> = if is_shared { chunks.iter().map(cell).collect() } else { Vec::new() };
        let parts = if is_shared { Cell::divide(&cells, out) } else { Err(out) };
        let parts = parts.unwrap_or_else(|out| vec![(window, out)]).into_iter();
        let fillings: Vec<_> =
            parts.map(|(window, out)| Filling { window, fetched, decoding, out: Mutex::new(out) }).collect();
        let (tasks, busy) =
            (Vec::from_iter(chunks.into_iter().zip(fillings.iter().cycle())), Mutex::new(Vec::new()));
        // Threads whose windows share chunks each decode some, instead of all waiting for the same one.
        threads::try_map(&tasks, threads, |&(chunk, filling)| {
            self.take(chunk, filling, false)
                .map(|is_taken| lock(&busy).extend((!is_taken).then_some((chunk, filling))))
        })?;
        lock(&busy).iter().try_for_each(|(chunk, filling)| self.take(chunk, filling, true).map(drop))?;
        own.finish()
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        for (chunk, way) in self.touched(window)? {
            let extent = || Cell::new(&self.grid, chunk.number, window).extent();
            match way {
                Way::Plain => self.grid.stored(&chunk.storage, chunk.range.start).inputs(
                    self.grid.dtype,
                    extent(),
                    visit,
                ),
                Way::Whole => visit(&chunk.storage, chunk.range.clone()),
                Way::Streamed => visit(&chunk.storage, extent().range(0, self.grid.dtype.size())),
            }
        }
        Ok(())
    }

    fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        if window::count(&self.grid.cells(window)) > 1 || self.grid.big_endian {
            return Ok(None);
        }
        let [&(ref chunk, Way::Plain)] = self.touched(window)?[..] else { return Ok(None) };
        let (extent, width) = (Cell::new(&self.grid, chunk.number, window).extent(), self.grid.dtype.size());
        let start = chunk.range.start + self.grid.offset as u64;
        Ok(extent.is_contiguous(width).then(|| (&chunk.storage, extent.range(start, width))))
    }

    /// It counts the chunks, but not all of their elements.
    fn takes_any_size(&self) -> bool {
        window::count(&window::whole(&self.grid.counts())) < usize::MAX
    }

    /// Whole chunks, so that each goes straight to its place.
    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        let (shape, chunk_shape) = (window::shape(window), &self.grid.chunk_shape);
        let Some(axis) = (0..shape.len()).find(|&axis| shape[axis].min(chunk_shape[axis]) > 1) else {
            return wanted;
        };
        let band = shape[axis].min(chunk_shape[axis]).saturating_mul(window::count(&window[axis + 1..]));
        if self.codec.is_plain(0) && band > wanted { wanted } else { band * (wanted / band).max(1) }
    }
}
