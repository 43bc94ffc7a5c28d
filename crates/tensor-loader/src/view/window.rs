//! A box of indices within a view, and how to cut it into blocks that are consecutive in the output.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Dims, row_major_strides};
use crate::offsets::{FileRange, capped};

/// One range for each axis.
pub(crate) type Window = SmallVec<[Range<usize>; 4]>;

pub(crate) fn whole(shape: &[usize]) -> Window {
    shape.iter().map(|&len| 0..len).collect()
}

/// How many elements it has, or `usize::MAX` if the platform cannot count them.
pub(crate) fn count(window: &[Range<usize>]) -> usize {
    window.iter().map(Range::len).fold(1, usize::saturating_mul)
}

pub(crate) fn count_u64(window: &[Range<usize>]) -> u64 {
    window.iter().map(|range| range.len() as u64).product()
}

pub(crate) fn shape(window: &[Range<usize>]) -> Dims {
    window.iter().map(Range::len).collect()
}

/// The box of `shape` that starts at `corner`. `None` if they do not fit together.
pub(crate) fn at(corner: &[usize], shape: &[usize]) -> Option<Window> {
    let ranges = corner.iter().zip(shape).map(|(&start, &len)| Some(start..start.checked_add(len)?));
    (corner.len() == shape.len()).then(|| ranges.collect())?
}

/// `part` with its indices counted from the corner of `frame`.
pub(crate) fn relative(part: &[Range<usize>], frame: &[Range<usize>]) -> Window {
    part.iter().zip(frame).map(|(part, frame)| part.start - frame.start..part.end - frame.start).collect()
}

/// Cuts `window` into blocks of at most `most` elements, in row-major order.
pub(crate) fn blocks(window: &[Range<usize>], most: usize) -> impl Iterator<Item = Window> + Send + use<> {
    let window = Window::from(window);
    // The axes from `whole` on fit into a block uncut, the one before is cut, and the rest go index by index.
    let (mut whole, mut inner) = (window.len(), 1);
    while whole > 0 && window[whole - 1].len().saturating_mul(inner) <= most {
        whole -= 1;
        inner = window[whole].len().saturating_mul(inner);
    }
    let step = move |axis: usize| if axis + 1 == whole { (most / inner).max(1) } else { 1 };
    let part = move |axis: usize, start: usize, end: usize| start..end.min(start.saturating_add(step(axis)));
    let mut first = window.clone();
    for (axis, range) in first[..whole].iter_mut().enumerate() {
        *range = part(axis, range.start, range.end);
    }
    std::iter::successors((count(&window) > 0).then_some(first), move |previous| {
        let mut next = previous.clone();
        for axis in (0..whole).rev() {
            let Range { start, end } = window[axis];
            if previous[axis].end < end {
                next[axis] = part(axis, previous[axis].end, end);
                return Some(next);
            }
            next[axis] = part(axis, start, end);
        }
        None
    })
}

/// Pairs each block with its part of `out`, which holds the whole window at `width` bytes an element.
pub(crate) fn split<'o>(
    window: &[Range<usize>],
    most: usize,
    width: usize,
    mut out: &'o mut [u8],
) -> impl Iterator<Item = (Window, &'o mut [u8])> + Send + use<'o> {
    blocks(window, most).map_while(move |block| {
        let part = out.split_off_mut(..count(&block) * width)?;
        Some((block, part))
    })
}

/// The position of each index of `window` under `strides`, in row-major order. A step takes constant time on
/// average, however many axes there are and however short the rows.
fn positions_u64(window: &[Range<usize>], strides: &[usize]) -> impl Iterator<Item = u64> + use<> {
    let mut position: u64 =
        window.iter().zip(strides).map(|(range, &stride)| range.start as u64 * stride as u64).sum();
    let long = window.iter().zip(strides).rev().filter(|(range, _)| range.len() > 1);
    // Each is an index, its last value, and a stride.
    let mut axes: Vec<_> = long.map(|(range, &stride)| (0, range.len() as u64 - 1, stride as u64)).collect();
    (0..count_u64(window)).map(move |_| {
        let current = position;
        for (index, last, stride) in &mut axes {
            if index < last {
                (*index, position) = (*index + 1, position + *stride);
                break;
            }
            (*index, position) = (0, position - *last * *stride);
        }
        current
    })
}

/// The same, in an array whose elements the platform can count.
pub(crate) fn positions(window: &[Range<usize>], strides: &[usize]) -> impl Iterator<Item = usize> + use<> {
    positions_u64(window, strides).map(capped)
}

/// The ranges of row-major positions that `window` covers in an array of `shape`, in order. The window is
/// not empty.
pub(crate) fn runs_u64(window: &[Range<usize>], shape: &[usize]) -> impl Iterator<Item = Range<u64>> + use<> {
    let last_cut = window.iter().zip(shape).rposition(|(range, &len)| range.len() != len).unwrap_or(0);
    let run = count_u64(&window[last_cut..]);
    let mut starts = Window::from(window);
    starts[last_cut..].iter_mut().for_each(|range| range.end = range.start + 1);
    positions_u64(&starts, &row_major_strides(shape)).map(move |start| start..start + run)
}

/// The same, in an array whose elements the platform can count.
pub(crate) fn runs(window: &[Range<usize>], shape: &[usize]) -> impl Iterator<Item = Range<usize>> + use<> {
    runs_u64(window, shape).map(|run| run.indices())
}
