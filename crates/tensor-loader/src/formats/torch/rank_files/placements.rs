//! Which elements of a `DTensor` lie at one coordinate of its mesh.

use std::ops::Range;

use crate::Result;
use crate::catalog::Builder;
use crate::error::bail;
use crate::view::window::{self, Window};
use crate::view::{Dims, View};

/// What one axis of a mesh does to a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Placement {
    Replicate,
    /// Cuts `axis` into `parts`, and gives each rank its piece of every part. There is more than one part
    /// where FSDP cuts what tensor parallelism has cut before.
    Shard {
        axis: usize,
        parts: usize,
    },
}

/// Piece `index` of `range`, as `torch.chunk` cuts it into `count`: 5 into 4 gives 2, 2, 1 and 0.
fn chunk(range: &Range<usize>, count: usize, index: usize) -> Range<usize> {
    let start =
        |index: usize| range.start + range.len().div_ceil(count).saturating_mul(index).min(range.len());
    start(index)..start(index.saturating_add(1))
}

/// The indices at `positions` of the sequence that `kept` spells.
fn select(kept: &[Range<usize>], positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let clip = move |before: &mut usize, range: &Range<usize>| {
        let index = |position: usize| range.start + position.saturating_sub(*before).min(range.len());
        let selected = index(positions.start)..index(positions.end);
        *before += range.len();
        Some(selected)
    };
    kept.iter().scan(0, clip).filter(|range| !range.is_empty())
}

/// Cuts `local` into boxes, each with its place in a tensor of `shape`. Each axis of the mesh has a
/// placement, a length in `mesh`, and this rank's index in `coordinate`.
pub(super) fn place(
    builder: &Builder,
    local: &View,
    shape: &[usize],
    placements: &[Placement],
    [mesh, coordinate]: [&[usize]; 2],
) -> Result<Vec<(Window, View)>> {
    let mut kept: Vec<Vec<Range<usize>>> =
        window::whole(shape).into_iter().map(|range| vec![range]).collect();
    let len = |ranges: &Vec<Range<usize>>| ranges.iter().map(Range::len).sum::<usize>();
    for ((placement, &count), &index) in placements.iter().zip(mesh).zip(coordinate) {
        let &Placement::Shard { axis, parts } = placement else { continue };
        builder.charge(parts.saturating_mul(kept[axis].len().max(1)), 0)?;
        let all = 0..len(&kept[axis]);
        let positions = (0..parts).map(|part| chunk(&chunk(&all, parts, part), count, index));
        kept[axis] = positions.flat_map(|positions| select(&kept[axis], positions)).collect();
    }
    let expected: Dims = kept.iter().map(len).collect();
    // FSDP gives an empty piece a shape of its own.
    if local.len() == 0 && expected.contains(&0) {
        return Ok(Vec::new());
    }
    if local.shape() != &*expected {
        bail!(
            Malformed,
            "its piece has shape {:?}, but its place in the mesh gives {expected:?}",
            local.shape()
        );
    }
    let mut boxes = vec![(Window::new(), local.clone())];
    for (axis, ranges) in kept.iter().enumerate() {
        builder.charge(
            boxes.len().saturating_mul(ranges.len()).saturating_mul(if ranges.len() > 1 {
                shape.len()
            } else {
                1
            }),
            0,
        )?;
        for (bounds, view) in std::mem::take(&mut boxes) {
            let mut start = 0;
            for range in ranges {
                let part = if ranges.len() == 1 {
                    view.clone()
                } else {
                    view.narrow(axis, start..start + range.len())?
                };
                boxes.push((bounds.iter().chain([range]).cloned().collect(), part));
                start += range.len();
            }
        }
    }
    Ok(boxes)
}
