//! A tensor that is stored as boxes, each of which is opened when a read first touches it.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use super::window::{self, Window};
use super::{Recipe, View};
use crate::error::bail;
use crate::source::memory::zeroed_vec;
use crate::{DType, Error, Result};

type Opener = Box<dyn FnOnce() -> Result<View> + Send>;

pub(crate) struct Chunk {
    bounds: Window,
    view: LazyLock<Result<View>, Opener>,
}

impl Chunk {
    /// `open` must give a view of the tensor's type, and of the shape of `bounds`.
    pub(crate) fn new(bounds: Window, open: impl FnOnce() -> Result<View> + Send + 'static) -> Self {
        Self { bounds, view: LazyLock::new(Box::new(open)) }
    }

    fn view(&self) -> Result<&View> {
        self.view.as_ref().map_err(Error::clone)
    }
}

/// `part` with its indices counted from the corner of `frame`.
fn relative(part: &[Range<usize>], frame: &[Range<usize>]) -> Window {
    part.iter().zip(frame).map(|(part, frame)| part.start - frame.start..part.end - frame.start).collect()
}

struct Chunked {
    width: usize,
    /// An axis that is cut, if any is. Chunks are sorted along it, so that a window finds its own by bisection.
    axis: Option<usize>,
    chunks: Vec<Chunk>,
    /// How far along `axis` each chunk or any before it reaches.
    reaches: Vec<usize>,
}

impl Chunked {
    fn new(width: usize, rank: usize, mut chunks: Vec<Chunk>) -> Self {
        let axis = (0..rank).find(|&axis| chunks.iter().any(|chunk| chunk.bounds[axis].start > 0));
        let mut reaches = Vec::new();
        if let Some(axis) = axis {
            chunks.sort_by_key(|chunk| chunk.bounds[axis].start);
            reaches.extend(chunks.iter().scan(0, |reach, chunk| {
                *reach = chunk.bounds[axis].end.max(*reach);
                Some(*reach)
            }));
        }
        Self { width, axis, chunks, reaches }
    }

    fn candidates(&self, window: &[Range<usize>]) -> &[Chunk] {
        let Some(axis) = self.axis else { return &self.chunks };
        let rest = &self.chunks[self.reaches.partition_point(|&reach| reach <= window[axis].start)..];
        &rest[..rest.partition_point(|chunk| chunk.bounds[axis].start < window[axis].end)]
    }

    fn overlaps<'s>(&'s self, window: &[Range<usize>]) -> impl Iterator<Item = (&'s Chunk, Window)> {
        self.candidates(window).iter().filter_map(move |chunk| {
            let common = chunk.bounds.iter().zip(window).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
            Some((chunk, common.map(|range| (!range.is_empty()).then_some(range)).collect::<Option<_>>()?))
        })
    }
}

impl Recipe for Chunked {
    fn fill(&self, window: &[Range<usize>], out: &mut [u8]) -> Result<()> {
        let shape: Vec<usize> = window.iter().map(Range::len).collect();
        for (chunk, common) in self.overlaps(window) {
            let (view, source) = (chunk.view()?, relative(&common, &chunk.bounds));
            let runs = window::runs(&relative(&common, window), &shape);
            let mut runs = runs.map(|run| run.start * self.width..run.end * self.width).peekable();
            let len = window::count(&common) * self.width;
            if let Some(only) = runs.next_if(|run| run.len() == len) {
                view.fill(&source, &mut out[only])?;
                continue;
            }
            let mut gathered;
            let mut bytes = match view.slice(&source)? {
                Some(bytes) => bytes,
                None => {
                    gathered = zeroed_vec(len)?;
                    view.fill(&source, &mut gathered)?;
                    &gathered
                }
            };
            for run in runs {
                let next;
                (next, bytes) = bytes.split_at(run.len());
                out[run].copy_from_slice(next);
            }
        }
        Ok(())
    }

    fn slice(&self, window: &[Range<usize>]) -> Result<Option<&[u8]>> {
        match self.overlaps(window).next() {
            Some((chunk, common)) if *common == *window => {
                chunk.view()?.slice(&relative(window, &chunk.bounds))
            }
            _ => Ok(None),
        }
    }

    fn prefetch(&self, window: &[Range<usize>]) -> Result<()> {
        self.overlaps(window)
            .try_for_each(|(chunk, common)| chunk.view()?.prefetch(&relative(&common, &chunk.bounds)))
    }
}

/// Whether every index of `shape` lies in exactly one box.
///
/// Comparing boxes in pairs is quadratic. Instead, each axis gets a random ruler modulo a prime, and the
/// boxes' volumes by those rulers must add up to the whole. A gap or an overlap passes with a chance of
/// about 2^-55.
fn tiles(shape: &[usize], chunks: &[Chunk]) -> bool {
    const PRIME: u128 = (1 << 61) - 1;
    let ruler = RandomState::new();
    let mark = |axis: usize, index: usize| u128::from(ruler.hash_one((axis, index))) % PRIME;
    let volume = |bounds: &[Range<usize>]| {
        let lengths = bounds
            .iter()
            .enumerate()
            .map(|(axis, range)| mark(axis, range.end) + PRIME - mark(axis, range.start));
        lengths.fold(1, |volume, length| volume * length % PRIME)
    };
    chunks.iter().map(|chunk| volume(&chunk.bounds)).sum::<u128>() % PRIME == volume(&window::whole(shape))
}

impl View {
    pub(crate) fn chunked(dtype: DType, shape: &[usize], chunks: Vec<Chunk>) -> Result<Self> {
        if chunks.iter().any(|chunk| chunk.bounds.len() != shape.len()) || !tiles(shape, &chunks) {
            bail!(
                Malformed,
                "a chunk is missing, or chunks overlap: they do not cover the shape {shape:?} exactly"
            );
        }
        Self::computed(dtype, shape, Chunked::new(dtype.size(), shape.len(), chunks))
    }
}
