//! Pieces placed in a whole: what `concat` makes, and what every split checkpoint comes down to.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::window::{self, Window, relative};
use super::{Recipe, Run, View, Visit};
use crate::error::bail;
use crate::source::{Cached, Fetched};
use crate::{DType, Result};

/// A compressed piece asks to be filled at once, which must not go for all pieces together.
const MAX_BLOCK: usize = 2 << 20;

/// A view of the whole's type, and the box of the whole that it fills.
pub(crate) struct Piece {
    bounds: Window,
    contents: Contents,
}

enum Contents {
    Ready(View),
    Deferred(Box<Cached<View>>, Box<dyn Fn() -> Result<View> + Send + Sync>),
}

impl Piece {
    /// `view` has the shape of `bounds`.
    pub(crate) fn new(bounds: Window, view: View) -> Self {
        Self { bounds, contents: Contents::Ready(view) }
    }

    /// One that is opened when a read first touches it.
    pub(crate) fn deferred(bounds: Window, open: impl Fn() -> Result<View> + Send + Sync + 'static) -> Self {
        Self { bounds, contents: Contents::Deferred(Box::default(), Box::new(open)) }
    }

    fn view(&self) -> Result<&View> {
        match &self.contents {
            Contents::Ready(view) => Ok(view),
            Contents::Deferred(view, open) => view.get_or_make(open),
        }
    }
}

struct Pieces {
    width: usize,
    /// An axis that is cut, if any is. Pieces are sorted along it, so that a window finds its own by bisection.
    axis: Option<usize>,
    pieces: Vec<Piece>,
    /// How far along `axis` each piece or any before it reaches.
    reaches: Vec<usize>,
}

impl Pieces {
    fn new(width: usize, rank: usize, mut pieces: Vec<Piece>) -> Self {
        let axis = (0..rank).find(|&axis| pieces.iter().any(|piece| piece.bounds[axis].start > 0));
        let mut reaches = Vec::new();
        if let Some(axis) = axis {
            pieces.sort_by_key(|piece| piece.bounds[axis].start);
            reaches.extend(pieces.iter().scan(0, |reach, piece| {
                *reach = piece.bounds[axis].end.max(*reach);
                Some(*reach)
            }));
        }
        Self { width, axis, pieces, reaches }
    }

    fn candidates(&self, window: &[Range<usize>]) -> &[Piece] {
        let Some(axis) = self.axis else { return &self.pieces };
        let rest = &self.pieces[self.reaches.partition_point(|&reach| reach <= window[axis].start)..];
        &rest[..rest.partition_point(|piece| piece.bounds[axis].start < window[axis].end)]
    }

    fn overlaps<'s>(&'s self, window: &[Range<usize>]) -> impl Iterator<Item = (&'s Piece, Window)> {
        self.candidates(window).iter().filter_map(move |piece| {
            let common = piece.bounds.iter().zip(window).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
            Some((piece, common.map(|range| (!range.is_empty()).then_some(range)).collect::<Option<_>>()?))
        })
    }
}

impl Recipe for Pieces {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let shape = window::shape(window);
        for (piece, common) in self.overlaps(window) {
            let (view, source) = (piece.view()?, relative(&common, &piece.bounds));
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
            Some((piece, common)) if *common == *window => {
                piece.view()?.run(&relative(window, &piece.bounds))
            }
            _ => Ok(None),
        }
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.overlaps(window)
            .try_for_each(|(piece, common)| piece.view()?.inputs(&relative(&common, &piece.bounds), visit))
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        // Pieces are nearly always laid out alike, so the first speaks for all.
        match self.overlaps(window).next() {
            Some((Piece { bounds, contents: Contents::Ready(view) }, common)) => {
                view.block_len(&relative(&common, bounds), wanted).min(wanted.max(MAX_BLOCK))
            }
            _ => wanted,
        }
    }
}

/// Whether every index of `shape` lies in exactly one box.
///
/// Comparing boxes in pairs would take quadratic time, and adding up their volumes is not enough, because a
/// gap can make up for an overlap. So each boundary along each axis is first moved to a random coordinate
/// (modulo a prime). Boxes that tile the shape still add up to its volume, wherever their boundaries go.
/// Any others do so with a chance of about 2^-55.
fn tiles(shape: &[usize], pieces: &[Piece]) -> bool {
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
    pieces.iter().map(|piece| volume(&piece.bounds)).sum::<u128>() % PRIME == volume(&window::whole(shape))
}

impl View {
    /// Checks that the pieces lie inside `shape` and cover it, so that a hole can never be read.
    pub(crate) fn of_pieces(dtype: DType, shape: &[usize], mut pieces: Vec<Piece>) -> Result<Self> {
        pieces.retain(|piece| !piece.bounds.iter().any(Range::is_empty));
        if pieces.iter().any(|piece| piece.bounds.len() != shape.len()) || !tiles(shape, &pieces) {
            bail!(
                Malformed,
                "a chunk is missing, or chunks overlap: they do not cover the shape {shape:?} exactly"
            );
        }
        match &*pieces {
            [Piece { contents: Contents::Ready(only), .. }] => Ok(only.clone()),
            _ => Self::computed(dtype, shape, Pieces::new(dtype.size(), shape.len(), pieces)),
        }
    }
}
