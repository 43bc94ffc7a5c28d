//! Copies a strided view into row-major order.

use smallvec::SmallVec;

use super::transpose::{Plane, Transposer};
use crate::offsets::capped;

/// One axis of a view. The stride is in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub(crate) len: usize,
    pub(crate) stride: usize,
}

type Axes = SmallVec<[Axis; 6]>;

/// `source` starts at the view's first element and reaches its last; `out` has the view's size.
pub(crate) fn gather(source: &[u8], mut width: usize, axes: impl Iterator<Item = Axis>, out: &mut [u8]) {
    if out.is_empty() {
        return;
    }
    let mut axes = merged(axes);
    // A contiguous innermost axis is just a wider element.
    if let Some(last) = axes.last().filter(|last| last.stride == width) {
        width *= last.len;
        axes.pop();
    }
    let Some(inner) = axes.pop() else { return out.copy_from_slice(&source[..width]) };
    match width {
        1 => gather_elements::<1>(source, &axes, inner, out),
        2 => gather_elements::<2>(source, &axes, inner, out),
        4 => gather_elements::<4>(source, &axes, inner, out),
        8 => gather_elements::<8>(source, &axes, inner, out),
        16 => gather_elements::<16>(source, &axes, inner, out),
        _ => gather_rows(source, width, &axes, inner, out),
    }
}

/// Drops axes of length 1, and joins neighbours that step as one.
fn merged(axes: impl Iterator<Item = Axis>) -> Axes {
    let mut merged = Axes::new();
    for axis in axes.filter(|axis| axis.len != 1) {
        match merged.last_mut() {
            Some(outer) if Some(outer.stride) == axis.stride.checked_mul(axis.len) => {
                *outer = Axis { len: outer.len * axis.len, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    merged
}

/// The offset of every index of `axes`, in row-major order.
pub(crate) fn file_offsets(axes: &[Axis]) -> impl Iterator<Item = u64> {
    let mut index: SmallVec<[usize; 6]> = SmallVec::from_elem(0, axes.len());
    std::iter::successors(Some(0), move |&(mut offset)| {
        for (position, axis) in index.iter_mut().zip(axes).rev() {
            if *position + 1 < axis.len {
                *position += 1;
                return Some(offset + axis.stride as u64);
            }
            offset -= std::mem::take(position) as u64 * axis.stride as u64;
        }
        None
    })
}

/// The same, for elements that are in memory.
pub(super) fn offsets(axes: &[Axis]) -> impl Iterator<Item = usize> {
    file_offsets(axes).map(capped)
}

/// Inlined so that a constant `width` turns each copy into one move.
#[inline(always)]
fn gather_rows(source: &[u8], width: usize, outer: &[Axis], inner: Axis, out: &mut [u8]) {
    for (row, offset) in out.chunks_exact_mut(inner.len * width).zip(offsets(outer)) {
        for (index, element) in row.chunks_exact_mut(width).enumerate() {
            element.copy_from_slice(&source[offset + index * inner.stride..][..width]);
        }
    }
}

fn gather_elements<const WIDTH: usize>(source: &[u8], outer: &[Axis], inner: Axis, out: &mut [u8]) {
    if inner.stride == 0 {
        for (row, offset) in out.as_chunks_mut::<WIDTH>().0.chunks_exact_mut(inner.len).zip(offsets(outer)) {
            row.fill(source[offset..].as_chunks().0[0]);
        }
        return;
    }
    // If the source runs along another axis than the output does, those two axes form a transposed plane.
    let Some(along) = outer.iter().rposition(|axis| axis.stride == WIDTH && inner.stride > WIDTH) else {
        return gather_rows(source, WIDTH, outer, inner, out);
    };
    let (before, rows, between) = (&outer[..along], outer[along].len, &outer[along + 1..]);
    let row_bytes = inner.len * WIDTH;
    let out_stride = between.iter().map(|axis| axis.len).product::<usize>() * row_bytes;
    let plane = Plane { rows, columns: inner.len, source_stride: inner.stride, out_stride };
    let mut transposer = Transposer::<WIDTH>::new(plane);
    for (block, block_offset) in out.chunks_exact_mut(rows * out_stride).zip(offsets(before)) {
        for (index, offset) in offsets(between).enumerate() {
            transposer.run(&source[block_offset + offset..], &mut block[index * row_bytes..]);
        }
    }
}
