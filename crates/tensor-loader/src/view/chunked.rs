//! A tensor that is stored as boxes, each of which is opened when a read first touches it.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::window::{self, Window};
use super::{Recipe, Run, View, Visit};
use crate::error::bail;
use crate::source::{Cached, Fetched};
use crate::{DType, Result};

type Opener = Box<dyn Fn() -> Result<View> + Send + Sync>;

pub(crate) struct Chunk {
    bounds: Window,
    open: Opener,
    view: Cached<View>,
}

impl Chunk {
    /// `open` must give a view of the tensor's type, and of the shape of `bounds`.
    pub(crate) fn new(bounds: Window, open: impl Fn() -> Result<View> + Send + Sync + 'static) -> Self {
        Self { bounds, open: Box::new(open), view: Cached::default() }
    }

    fn view(&self) -> Result<&View> {
        self.view.get_or_make(&self.open)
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
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let shape: Vec<usize> = window.iter().map(Range::len).collect();
        for (chunk, common) in self.overlaps(window) {
            let (view, source) = (chunk.view()?, relative(&common, &chunk.bounds));
            let runs = window::runs(&relative(&common, window), &shape);
            let mut runs = runs.map(|run| run.start * self.width..run.end * self.width).peekable();
            let len = window::count(&common) * self.width;
            if let Some(only) = runs.next_if(|run| run.len() == len) {
                view.fill(&source, fetched, &mut out[only])?;
                continue;
            }
            let mut bytes = &*view.bytes(&source, fetched)?;
            for run in runs {
                let next;
                (next, bytes) = bytes.split_at(run.len());
                out[run].copy_from_slice(next);
            }
        }
        Ok(())
    }

    fn run(&self, window: &[Range<usize>]) -> Result<Option<Run<'_>>> {
        match self.overlaps(window).next() {
            Some((chunk, common)) if *common == *window => {
                chunk.view()?.run(&relative(window, &chunk.bounds))
            }
            _ => Ok(None),
        }
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.overlaps(window)
            .try_for_each(|(chunk, common)| chunk.view()?.inputs(&relative(&common, &chunk.bounds), visit))
    }
}

/// Whether every index of `shape` lies in exactly one box.
///
/// Comparing boxes in pairs would take quadratic time, and adding up their volumes is not enough, because a
/// gap can make up for an overlap. So each boundary along each axis is first moved to a random coordinate
/// (modulo a prime). Boxes that tile the shape still add up to its volume, wherever their boundaries go.
/// Any others do so with a chance of about 2^-55.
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
